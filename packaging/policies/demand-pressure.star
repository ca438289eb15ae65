# Grows when callers are turned away, and shrinks when nobody is and load is low.
# It suits apps, whose queue rejects requests, and pools, which refuse acquires.
#
#   scaling: {type: demand-pressure, params: {refusals: 3, by: 2, idle_below: 0.3}}

def evaluate(s, params):
    refused = getattr(s, "exhaustions", s.rejected)
    limit = params.get("refusals", 3)
    if refused >= limit:
        return scale_out(params.get("by", 2), "%d refusals in one window, and params.refusals is %d" % (refused, limit))

    idle_below = params.get("idle_below", 0.3)
    if refused == 0 and s.load < idle_below:
        return scale_in(1, "no refusals, and load %g is below params.idle_below %g" % (s.load, idle_below))
    return hold("%d refusals at a load of %g" % (refused, s.load))
