package policy

import (
	"fmt"
	"math"
	"time"
)

// RateSpan is the time over which an extra snapshot's rate is measured.
const RateSpan = 500 * time.Millisecond

// Demand wishes for the workers that the arriving and the waiting requests need.
// It is meant for extra snapshots, ten a second while there is traffic.
type Demand struct {
	// Target is the load to leave the workers at. It must be positive.
	Target float64
}

// DefaultDemand aims at a load of 0.9.
func DefaultDemand() Demand { return Demand{Target: 0.9} }

// Name implements Policy.
func (Demand) Name() string { return "demand" }

// DefaultRules implements Policy.
func (Demand) DefaultRules() Rules {
	return Rules{UpWindows: 1, DownWindows: 1, Hold: 10 * time.Second, Rollback: RollbackOff, Memory: MemoryWorkingSet}
}

const (
	// A queue is to be gone within drainTime seconds. One that arrivals do not
	// explain comes from a stall, which more workers would not cure.
	drainTime, stallDrainTime = 0.8, 5.0
	// chance is how many standard deviations of the usual arrivals are put down to luck.
	chance = 2.5
	// leastGrowth keeps a ramp from being met in many small steps.
	leastGrowth = 1.25
)

// Evaluate implements Policy. It never fails.
func (d Demand) Evaluate(in Input) (Wish, error) {
	s := &in.Snapshot
	need := d.need(&in, in.Rate)
	wish := Wish{By: need - in.Current}
	if need > in.Current && s.Extra {
		luck := chance * math.Sqrt(s.UsualRate/RateSpan.Seconds())
		if wish.By = 0; d.need(&in, max(in.Rate-luck, 0)) > in.Current {
			wish.By = max(need, int(float64(in.Current)*leastGrowth)) - in.Current
		}
	}
	if in.WantReason {
		wish.Reason = fmt.Sprintf("%s requests/s of %s ms each, with %s in flight and %s queued, need %s at the target load %g",
			number(in.Rate), number(s.ServiceMs), number(s.InFlight), number(s.Queued), count(need, "worker"), d.Target)
		if wish.By > 0 && need != in.Current+wish.By {
			wish.Reason += ", and growth is by a quarter at least"
		} else if wish.By == 0 && need > in.Current {
			wish.Reason += fmt.Sprintf(", but luck explains that at the usual %s requests/s", number(s.UsualRate))
		}
	}
	return wish, nil
}

func (d Demand) need(in *Input, rate float64) int {
	s := &in.Snapshot
	service, perWorker := s.ServiceMs/1000, float64(max(in.TargetConcurrency, 1))
	// Requests that outlast the span are better counted than inferred from their arrivals.
	if s.Extra && service >= RateSpan.Seconds() {
		return ceil((max(s.InFlight-s.Queued, 0)/d.Target + s.Queued*min(service/drainTime, 1)) / perWorker)
	}
	busy, drain := rate*service, drainTime
	if busy <= float64(s.Ready)*perWorker {
		drain = stallDrainTime
	}
	return ceil((busy/d.Target + s.Queued*service/drain) / perWorker)
}
