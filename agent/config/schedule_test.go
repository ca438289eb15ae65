package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestSchedules(t *testing.T) {
	const weekdays = "[false true true true true true false] 8h45m0s 18h0m0s 3 Europe/Berlin"
	for period, want := range map[string]string{
		`days: mon-fri, from: "08:45", to: "18:00", min: 3`:             weekdays,
		`days: Monday – FRI, from: 8:45, to: 18:00:00, min: 3`:          weekdays,
		`days: [mon, Tues..thu, "fri"], from: 08:45, to: 18:00, min: 3`: weekdays,
		`days: weekdays, from: 08:45, to: 18:00, min: 3`:                weekdays,
		`days: fri-sun, from: 22:00, to: 02:00, min: 4, timezone: utc`:  "[true false false false false true true] 22h0m0s 2h0m0s 4 UTC",
		`min: 2`:                             "[true true true true true true true] 0s 24h0m0s 2 Europe/Berlin",
		`days: mo, min: 2`:                   `schedule[0].days: "mo" is not a day`,
		`days: [], min: 2`:                   "names no day",
		`from: 9am, min: 2`:                  `schedule[0].from: "9am" is not a time of day`,
		`to: "24:01", min: 2`:                "is not a time of day",
		`from: "24:00", to: "02:00", min: 2`: "write 00:00",
		`from: "09:00", to: "09:00", min: 2`: "the same time",
		`days: sat`:                          "min is missing",
		`min: 5`:                             "min (5) is above workers.max (4)",
		`min: 2, timezone: Mars/Olympus`:     "is not a time zone",
	} {
		cfg, err := parseTexts(withApp("workers: {schedule: [{" + period + "}], timezone: europe/berlin}"))
		got := fmt.Sprint(err)
		if err == nil {
			p := cfg.Apps()[0].Workers.Scaling.Schedule.Periods[0]
			got = fmt.Sprint(p.Days, p.From, p.To, p.Min, p.Zone)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", period, got, want)
		}
	}
}
