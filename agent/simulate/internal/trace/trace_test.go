package trace

import (
	"fmt"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

// read writes each bucket as START+WIDTH:REQUESTS, then the warnings and the error.
func read(text string) string {
	var buckets, remarks []string
	var origin time.Time
	r := Reader{Name: "t", Interval: 7 * time.Second, Warn: func(w string) { remarks = append(remarks, "warning "+w) }}
	r.Emit = func(b Bucket) error {
		if buckets == nil {
			origin = b.Start
		}
		buckets = append(buckets, fmt.Sprintf("%v+%v:%d", b.Start.Sub(origin).Seconds(), b.Width.Seconds(), b.Requests))
		return nil
	}
	if err := r.Read(iotest.OneByteReader(strings.NewReader(text))); err != nil {
		return "error " + err.Error()
	}
	return strings.Join(append(buckets, remarks...), " ")
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	for _, text := range []string{
		"seconds,requests\n0,5\n10,7\n",
		"1767225600,5\n1767225610,7",
		"\ufeffSeconds, Requests\r\n\r\n0, 5\r\n,\r\n10.0,7.0\r\n",
		"seconds,requests\r0,5\r10,7",
		"seconds;requests;\n0;5;\n# lunch\n10;7;\n",
		"note\trequests\tseconds\n\t5\t0\nbusy\t7\t10\n",
		`"seconds","requests","note"` + "\n" + `"0","5","a, b"` + "\nseconds,requests,note\n10,7\n",
	} {
		if got := read(text); got != "0+10:5 10+10:7" {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestReading(t *testing.T) {
	log := func(clock string) string {
		return `::1 - - [02/Jan/2026:` + clock + `] "GET / HTTP/1.1" 200 5 "-" "a [b/c]"` + "\n"
	}
	snapshot := func(clock, rest string) string {
		return `{"time":"2026-01-02T` + clock + `Z","requests":3` + rest + "}\n"
	}
	for text, want := range map[string]string{
		"0,1\n0.1,2\n0.2,3\n0.3,4\n": "0+0.1:1 0.1+0.1:2 0.2+0.1:3 0.3+0.1:4",
		"0,1\n3,2\n4,3\n":            "0+1:1 3+1:2 4+1:3 warning t:2: rows are missing",
		"Load\n0,1\n":                `0+1:1 warning t:1: "Load" is not data`,
		"0,1\n2,2\n5,3\n":            "error t:3: the row is 3s after the one before, and the buckets are 2s wide",
		"0,1\r\n1,2\r\n1,3\r\n":      "error t:3: seconds is 1, which is not after line 2",
		"0,1\n#N/A,2\n":              `error t:2: seconds is "#N/A"`,
		"0,1\n1,-2\n":                `error t:2: requests is "-2"`,
		"0,1\n1,NaN\n":               `error t:2: requests is "NaN"`,
		"0;1\n1;1.000\n":             `error t:2: requests is "1.000"`,
		"0,1\n1,1,000\n":             `error t:2: "1,1,000" has 3 cells`,
		"0,1\n1\n":                   `error t:2: "1" lacks`,
		"seconds,requests\n":         "error t has a header and no rows",
		"\n":                         "error t is empty",
		"hello\n":                    `error t:1: "hello" begins no known kind`,
		"\xff\xfes\x00":              "error t:1: the text is UTF-16",
		"\x1f\x8b\x08\x00":           "error t:1: the file is compressed",

		log("10:00:02 +0000") + log("11:00:00 +0100") + log("10:00:02 +0000") + log("12:00:00 +0000"): "0+1:1 2+1:2 7200+1:1",
		log("10:00:00 +0000") + "junk\n":                                   `0+1:1 warning t:2: "junk" has no time`,
		log("10:00:00 +0000") + strings.Repeat(log("09:00:00 +0000"), 100): "error t:101: 02/Jan/2026:09:00:00 +0000 is over 10 minutes before",

		snapshot("10:00:00", ""): "0+7:3",
		snapshot("10:00:00", "") + snapshot("10:00:10", "") + snapshot("10:01:00", ""): "0+10:3 10+10:3 60+10:3 warning t:3: snapshots are missing",
		snapshot("10:00:00", `,"app":"a/b"`) + snapshot("10:00:10", `,"app":"a/c"`):    `error t:2: the snapshot is of "a/c"`,
		snapshot("10:00:00", `,"service_ms":"5"`):                                      "error t:1: service_ms cannot be a JSON string",
		snapshot("10:00:00", "") + `{"time":`:                                          "error t:2: bad JSON",
	} {
		if got := read(text); !strings.HasPrefix(got, want) {
			t.Errorf("%.200q: got %s, want %s", text, got, want)
		}
	}
}
