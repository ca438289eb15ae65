package follow

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
)

type agent struct {
	started int64
	ring    []admin.Entry
}

func (a *agent) Status(context.Context) (admin.Status, error) {
	return admin.Status{Started: time.Unix(a.started, 0)}, nil
}

func (a *agent) Journal(_ context.Context, _ string, after uint64) (admin.Journal, error) {
	return admin.Journal{Entries: slices.DeleteFunc(slices.Clone(a.ring), func(e admin.Entry) bool { return e.Seq <= after })}, nil
}

func entries(started int64, seqs ...uint64) (list []admin.Entry) {
	for _, seq := range seqs {
		list = append(list, admin.Entry{Seq: seq, Time: time.Unix(started, 0)})
	}
	return list
}

func TestEachEntryIsReadOnce(t *testing.T) {
	var a agent
	var logged []admin.Entry
	r := Reader{Agent: &a, Recover: func(context.Context, time.Time) []admin.Entry { return logged }}
	for _, step := range []struct {
		name               string
		started            int64
		ring, logged, want []uint64
		missed             uint64
	}{
		{"at first", 1, []uint64{5, 6}, nil, []uint64{5, 6}, 0},
		{"nothing new", 1, []uint64{5, 6}, nil, nil, 0},
		{"a restart", 2, []uint64{8}, []uint64{6, 7, 8}, []uint64{7, 8}, 0},
		{"a quiet restart", 3, nil, []uint64{8, 9}, []uint64{9}, 0},
		{"an overflow without journald", 3, []uint64{12}, nil, []uint64{12}, 2},
		{"numbers used again", 4, []uint64{1, 2}, nil, []uint64{1, 2}, 0},
		{"and on from there", 4, []uint64{1, 2, 3}, nil, []uint64{3}, 0},
	} {
		a, logged = agent{step.started, entries(step.started, step.ring...)}, entries(step.started-1, step.logged...)
		got, missed, err := r.Next(t.Context())
		if err != nil || missed != step.missed || !slices.EqualFunc(got, step.want, func(e admin.Entry, seq uint64) bool { return e.Seq == seq }) {
			t.Fatalf("%s: got %v, %d missed, %v; want %v, %d missed", step.name, got, missed, err, step.want, step.missed)
		}
	}
}
