package proxy

import (
	"cmp"
	"container/list"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/scalws/scalws/agent/internal/wire"
)

// A lane is one route's rotation and its part of the app's queue, so that a
// request never waits behind one for another runtime.
type lane struct {
	prefix   string
	rotation rotation
	// turn is the place in rotation that wins a tie for the next client without a cookie.
	turn int
	// queue holds *ticket, none of which any slot has room for.
	queue list.List
}

// routeOf returns the route with the longest prefix of urlPath, on a segment boundary.
func routeOf(plan *wire.Plan, urlPath string) (best wire.Route) {
	if len(plan.Routes) == 0 {
		return best
	}
	// Dot segments must not lead a request to one runtime while it names another's path.
	urlPath = path.Clean(urlPath)
	for _, route := range plan.Routes {
		if hasPrefix(urlPath, route.Path) && len(route.Path) >= len(best.Path) {
			best = route
		}
	}
	return best
}

func hasPrefix(urlPath, segments string) bool {
	rest, ok := strings.CutPrefix(urlPath, segments)
	return ok && (segments == "" || rest == "" || rest[0] == '/')
}

func (b *balancer) lane(prefix string) *lane {
	if b.lanes[prefix] == nil {
		b.lanes[prefix] = &lane{prefix: prefix}
	}
	return b.lanes[prefix]
}

func (b *balancer) laneFor(t *ticket) *lane { return b.lane(routeOf(b.settings(), t.path).Path) }

func (b *balancer) emptyRotations() {
	for _, l := range b.lanes {
		l.rotation = nil
	}
}

// reroute moves the waiting requests to their lanes under a new set of routes.
func (b *balancer) reroute() {
	var waiting []*ticket
	for _, l := range b.lanes {
		for e := l.queue.Front(); e != nil; e = e.Next() {
			waiting = append(waiting, e.Value.(*ticket))
		}
	}
	clear(b.lanes)
	slices.SortStableFunc(waiting, func(x, y *ticket) int { return cmp.Compare(x.arrived, y.arrived) })
	for _, t := range waiting {
		t.lane = b.laneFor(t)
		t.place = t.lane.queue.PushBack(t)
	}
}

func (b *balancer) dispatch(now time.Duration) {
	if b.meter.queued == 0 {
		return
	}
	for _, l := range b.lanes {
		for e := l.queue.Front(); e != nil; {
			t, next := e.Value.(*ticket), e.Next()
			if s := b.pick(t, now); s != nil {
				b.dequeue(t)
				t.grant(s, now)
				close(t.granted)
			} else if l.rotation.pick(nil) == nil {
				break
			}
			// A request that waits for its own slot holds up no other.
			e = next
		}
	}
}
