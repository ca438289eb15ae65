"""Runs gunicorn so that the app sees its client's address, which a Unix socket does not have."""

from typing import Any, Callable, Dict

from gunicorn.app.wsgiapp import WSGIApplication

App = Callable[[Dict[str, Any], Any], Any]


class Application(WSGIApplication):
    def load_config(self) -> None:
        super().load_config()
        # From version 25.1 all slots would share one control socket.
        for name, setting in self.cfg.settings.items():
            if "--no-control-socket" in (setting.cli or []):
                self.cfg.set(name, True)

    def load(self) -> App:
        app = super().load()

        def with_client(environ: Dict[str, Any], start_response: Any) -> Any:
            # The proxy has cut the chain down to the client.
            environ["REMOTE_ADDR"] = environ.get("HTTP_X_FORWARDED_FOR", "127.0.0.1")
            return app(environ, start_response)

        return with_client


Application("%(prog)s [OPTIONS] [APP_MODULE]").run()
