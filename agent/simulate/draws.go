package simulate

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// A trace says how many requests fell in a bucket, but not when, and in a short
// one that luck can decide the result. So it is drawn several times, until it is
// long enough for luck to average out.
const (
	draws         = 9
	luckyRequests = 20_000
	luckyWindows  = 10_000
)

// A draw is one way for the requests to fall, and each policy's model under it.
type draw struct {
	random *rand.Rand
	models []*model
	// reached is how much has been simulated.
	reached time.Duration
}

// typical returns the result that lies nearest to all the others, the first in a tie.
func typical(results []Result) Result {
	distance := func(a Result) (sum float64) {
		for _, b := range results {
			sum += math.Abs(a.LatePct-b.LatePct)/100 + math.Abs(a.MeanWorkers-b.MeanWorkers)/max(a.MeanWorkers+b.MeanWorkers, 1)
		}
		return round(sum)
	}
	return slices.MinFunc(results, func(a, b Result) int { return cmp.Compare(distance(a), distance(b)) })
}
