# yaml-language-server: $schema=/usr/share/scalws/scalws.schema.json
# scalws reads this file, and then conf.d/*.yaml. Upgrades keep your changes.
# `man scalws.yaml` describes every setting.
#
#   scalwsctl init DIR              prints an entry for the project in DIR
#   sudo scalwsctl check            finds every fault
#   sudo systemctl reload scalwsd   applies a change

#server:
#  admin:
#    listen: 127.0.0.1:9750   # loopback only
#  optimizer:
#    interval: 10s            # how often each app's load is judged

#tenants:
#  acme:                      # runs as the user scalws-acme, which scalws creates
#    limits:                  # shared by all the tenant's apps
#      memory: 2G
#      cpu: 150%              # 100% is one core
#    apps:
#      shop:
#        listen: 127.0.0.1:8080
#        runtime:
#          type: node         # or exec, python, php-fpm
#          directory: /srv/shop
#          command: [node, server.js]   # must listen on $PORT
#        workers:
#          min: 1
#          max: 8
#          autoscale: auto    # recommend records decisions without applying them
#          scaling: {type: demand, size_by: cpu}   # meets a burst at once; cpu suits an event loop
#          on_reload: keep    # a deploy under load keeps today's workers
#    pools:
#      agents:                # one session for each identity: scalwsctl acquire agents ana
#        runtime:
#          type: exec
#          directory: /srv/agents/$SCALWS_IDENTITY
#          command: [/usr/local/bin/agent]
#        sessions:
#          max_active: 20
#          idle_timeout: 5m   # from release until it is suspended
