package policy

import (
	"fmt"
	"math"
)

// saturated is the share of the available CPU from which it counts as used up.
const saturated = 0.9

// ownServiceMs is the service time without the wait for a core, which more workers would only lengthen.
func (s *Snapshot) ownServiceMs() float64 {
	if s.RequestWaitMs == nil {
		return s.ServiceMs
	}
	return min(max(s.ServiceMs-*s.RequestWaitMs, orZero(s.RequestCPUMs)), s.ServiceMs)
}

func orZero(x *float64) float64 {
	if x == nil {
		return 0
	}
	return *x
}

// workersForCores is the most workers that can help: those that would use up the app's cores.
// One more would bring no throughput, and its boot would take a core from the rest.
func workersForCores(in *Input) int {
	s := &in.Snapshot
	if s.CPUUsed == nil || s.CPUAvailable == nil {
		return math.MaxInt32
	}
	// A worker at full load uses at least what it uses now, in the time in which it gets to run.
	perWorker := *s.CPUUsed / max(float64(s.Ready)-orZero(s.CPUWaiting), 1e-9)
	if service := s.ownServiceMs(); service > 0 {
		perWorker = max(perWorker, float64(in.TargetConcurrency)*orZero(s.RequestCPUMs)/service)
	}
	if perWorker <= 0 {
		return math.MaxInt32
	}
	most := max(ceil(saturated**s.CPUAvailable/min(perWorker, 1)), 1)
	if *s.CPUUsed >= saturated**s.CPUAvailable {
		return min(most, max(in.Current, 1))
	}
	return most
}

func (d Demand) sizesByCPU(s *Snapshot) bool { return d.ByCPU && s.CPUUsed != nil }

// wishByCPU takes a worker for one event loop, which can use one core.
func (d Demand) wishByCPU(in *Input) (wish Wish, need int) {
	s := &in.Snapshot
	used, more := *s.CPUUsed, ""
	need = ceil(used/d.Target + swing*math.Sqrt(used))
	// Loops that never rest do not show how much more work there is. Waiting for a core is no rest.
	if s.Ready > 0 && used+orZero(s.CPUWaiting) >= saturated*float64(s.Ready) && need < 2*s.Ready {
		need, more = 2*s.Ready, ", since workers that never rest are doubled"
	}
	if limit := in.MaxConcurrency; limit > 0 {
		if places := ceil(s.InFlight / float64(limit)); places > need {
			need, more = places, fmt.Sprintf(", since max_concurrency is %d and %s requests are in flight", limit, number(s.InFlight))
		}
	}
	wish.By = need - in.Current
	if in.WantReason {
		wish.Reason = fmt.Sprintf("%s cores of CPU use need %s at the target load %g%s", number(used), count(need, "worker"), d.Target, more)
	}
	return wish, need
}

// reportCPULimit records one blocked entry for as long as Demand goes on being short of CPU.
func (w *window) reportCPULimit() {
	d, ok := w.cfg.Policy.(Demand)
	if !ok || w.s.CPUAvailable == nil || w.s.Ready < w.s.Target || w.s.Target >= w.cfg.Max {
		return
	}
	in := w.input(false)
	if wish, short := d.wishWithinCPU(&in); !short || wish.By > 0 {
		return
	}
	last := w.st.Hold.ShortOfCPU
	w.st.Hold.ShortOfCPU = w.s.Time
	if last.IsZero() || w.s.Time.Sub(last) > max(w.cfg.Rules.Hold, 2*w.cfg.Interval) {
		wish, _ := w.evaluate(true)
		w.record(string(scaleUp), Blocked, w.old, sentence(wish.Reason)+" Raise limits.cpu, add cores, or make requests cheaper.")
	}
}
