package simulate

import "testing"

func TestTheTypicalDrawIsNoOutlier(t *testing.T) {
	results := []Result{{LatePct: 5, MeanWorkers: 8}, {LatePct: 10, MeanWorkers: 14}, {LatePct: 11, MeanWorkers: 8}, {LatePct: 10, MeanWorkers: 8}, {LatePct: 12, MeanWorkers: 8}}
	if got := typical(results); got != results[3] {
		t.Errorf("got %+v, want %+v", got, results[3])
	}
}
