package simulate

import "time"

// An agenda is a heap of the requests in service, by when they end.
// container/heap would allocate twice for each.
type agenda []request

func (a agenda) next() time.Duration {
	if len(a) == 0 {
		return never
	}
	return a[0].ends
}

func (a *agenda) push(r request) {
	h := append(*a, r)
	for i := len(h) - 1; i > 0 && h[i].ends < h[(i-1)/2].ends; i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
	*a = h
}

func (a *agenda) pop() request {
	h, last := *a, len(*a)-1
	first := h[0]
	h[0], h = h[last], h[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && h[child+1].ends < h[child].ends {
			child++
		}
		if h[i].ends <= h[child].ends {
			break
		}
		h[i], h[child] = h[child], h[i]
	}
	*a = h
	return first
}
