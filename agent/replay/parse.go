package replay

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/scalws/scalws/policy"
)

// maxFigure is far above any real count or time, and keeps the engine's
// arithmetic exact.
const maxFigure = 1e12

const exampleTime = `"2026-01-02T15:04:05Z"`

// fieldIndex finds a field of policy.Snapshot by its JSON name, so that a new
// field is checked here without being listed.
var fieldIndex = func() map[string]int {
	index := make(map[string]int)
	for field := range reflect.TypeFor[policy.Snapshot]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		index[name] = field.Index[0]
	}
	return index
}()

// parse decodes field by field, so that an error can show the name and value.
func parse(line []byte) (s policy.Snapshot, unknown []string, err error) {
	if bytes.IndexByte(line, 0) >= 0 {
		return s, nil, errors.New("the text is UTF-16 or binary; save it as UTF-8")
	}
	if line[0] != '{' {
		return s, nil, fmt.Errorf("%.40q is not a JSON object; put one snapshot on each line", line)
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(line, &fields); err != nil {
		return s, nil, fmt.Errorf("bad JSON: %w; put one snapshot on each line", err)
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		index, known := fieldIndex[strings.ToLower(name)]
		if !known {
			unknown = append(unknown, name)
		} else if want := set(reflect.ValueOf(&s).Elem().Field(index).Addr().Interface(), fields[name]); want != "" {
			return s, nil, fmt.Errorf("%s is %.40s; give %s", name, fields[name], want)
		}
	}
	return s, unknown, check(s)
}

// set stores raw in field, or says what the field takes.
func set(field any, raw json.RawMessage) (want string) {
	switch field := field.(type) {
	case *int:
		// Spreadsheets and data frames write 3 as 3.0.
		n, ok := figure(raw)
		if !ok || n != math.Trunc(n) {
			return "a whole number from 0 to 10^12"
		}
		*field = int(n)
		return ""
	case *float64, **float64:
		want = "a number from 0 to 10^12"
		if _, ok := figure(raw); !ok {
			return want
		}
	case *time.Time:
		want = "an RFC 3339 time, such as " + exampleTime
	case *bool:
		want = "true or false"
	default:
		want = "a string"
	}
	if json.Unmarshal(raw, field) != nil {
		return want
	}
	return ""
}

func figure(raw json.RawMessage) (n float64, ok bool) {
	err := json.Unmarshal(raw, &n)
	return n, err == nil && n >= 0 && n <= maxFigure
}

func check(s policy.Snapshot) error {
	switch {
	case s.Time.IsZero():
		return errors.New(`"time" is missing; add the window's end, such as "time": ` + exampleTime)
	case s.ErrorRatio > 1:
		return fmt.Errorf("error_ratio is %g; give a ratio from 0 to 1, not a percentage", s.ErrorRatio)
	case s.CacheHitRatio != nil && *s.CacheHitRatio > 1:
		return fmt.Errorf("cache_hit_ratio is %g; give a ratio from 0 to 1, not a percentage", *s.CacheHitRatio)
	}
	return nil
}
