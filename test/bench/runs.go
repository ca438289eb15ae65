//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/scalws/scalws/test/internal/testbed"
)

// resultVariable names the file in which a run, a process of its own in a sandbox, leaves its result.
const resultVariable = "SCALWS_BENCH_RESULT"

// runCount is how many runs make a figure.
func runCount(t *testing.T) int {
	text := os.Getenv("BENCH_RUNS")
	if text == "" {
		return 3
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		t.Fatalf("BENCH_RUNS is %q; give a whole number from 1", text)
	}
	return n
}

// runAlone measures in a fresh bed, and returns once that bed is gone. There is no
// result if the run failed or was left out, nor for the copy of the test in the sandbox.
func runAlone[R any](t *testing.T, name string, measure func(*testing.T, *testbed.Bed) R) (result R, ok bool) {
	file := os.Getenv(resultVariable)
	inSandbox := file != ""
	if !inSandbox {
		file = filepath.Join(t.TempDir(), "result.json")
		t.Setenv(resultVariable, file)
		defer t.Setenv(resultVariable, "")
	}
	// A bed's test is parallel, so it takes a test around it to wait for its end.
	passed := t.Run(name, func(t *testing.T) {
		t.Run("bed", func(t *testing.T) {
			testbed.Run(t, func(b *testbed.Bed) {
				text, err := json.Marshal(measure(t, b))
				b.Must(err)
				b.Must(os.WriteFile(file, text, 0o600))
			})
		})
	})
	text, err := os.ReadFile(file)
	if inSandbox || !passed || os.IsNotExist(err) {
		return result, false
	}
	if err == nil {
		err = json.Unmarshal(text, &result)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%-17s %v", name, result)
	return result, true
}

// repeat returns the results of runCount runs, one after another.
func repeat[R any](t *testing.T, measure func(*testing.T, *testbed.Bed) R) (results []R) {
	for round := range runCount(t) {
		if result, ok := runAlone(t, fmt.Sprint("run-", round+1), measure); ok {
			results = append(results, result)
		}
	}
	return results
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func medianOf[R any](runs []R, figure func(R) float64) float64 {
	var values []float64
	for _, run := range runs {
		values = append(values, figure(run))
	}
	return median(values)
}
