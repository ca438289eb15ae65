package config

import (
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/policy"
)

func TestCronKeepsItsMeaning(t *testing.T) {
	for cron, want := range map[string]string{
		"0 7 * * *":             "*-*-* 07:00:00",
		"*/20 9-11 * * MON-fri": "Mon,Tue,Wed,Thu,Fri *-*-* 09,10,11:00,20,40:00",
		"5 0 * * 7":             "Sun *-*-* 00:05:00",
		"5 0 * * fri-sun":       "Sun,Fri,Sat *-*-* 00:05:00",
		"0 0 1,15 * 1":          "*-*-01,15 00:00:00 | Mon *-*-* 00:00:00",
		"0 0 */10 * 1":          "Mon *-*-01,11,21,31 00:00:00",
		"0 0 1 */6 *":           "*-01,07-01 00:00:00",
		"0 0 29 feb *":          "*-02-29 00:00:00",
		"50/5 * * * *":          "*-*-* *:50,55:00",
		"@Weekly":               "Sun *-*-* 00:00:00",
		"Mon..Fri 07:00":        "Mon..Fri 07:00",
		"*:0/15":                "*:0/15",
	} {
		got, err := parseSchedule(cron)
		if text := strings.Join(got, " | "); text != want || err != nil {
			t.Errorf("%q gives %q, %v; want %q", cron, text, err, want)
		}
	}
}

func TestCompanionFaultsNameTheLineAndTheValue(t *testing.T) {
	job := func(settings string) string { return "jobs: {digest: {command: x, " + settings + "}}" }
	for setting, want := range map[string]string{
		job(`schedule: "60 * * * *"`):                                 `the minute "60" is not valid`,
		job(`schedule: "0 7 * *"`):                                    `"0 7 * *" is not a schedule`,
		job(`schedule: "0 0 7 * * *"`):                                "does not have the five fields",
		job(`schedule: "*/0 * * * *"`):                                `the minute "*/0"`,
		job(`schedule: "0 22-2 * * *"`):                               "a rising range",
		job(`schedule: "0 0 30 2 *"`):                                 "never comes",
		job(`schedule: "@reboot"`):                                    "five fields",
		job(`schedule: "daily %n"`):                                   "is not a schedule",
		job(`schedule: daily, timezone: Mars/Olympus`):                `"Mars/Olympus" is not a time zone`,
		job(`timeout: 1h`):                                            "schedule is missing",
		"background: {mail: {}}":                                      "command is missing",
		"background: {mail: {command: x, backlog: {every: 1s}}}":      "backlog.command is missing",
		"background: {mail: {command: x, workers: {min: 3, max: 2}}}": "min (3) is above max (2)",
		"deploy: {watch: 2h}":                                         "give 0s to 1h",
	} {
		if _, err := parseTexts(withApp(setting)); err == nil || !strings.Contains(err.Error(), want) || err.(Faults)[0].Line == 0 { //nolint:errorlint // its type is promised
			t.Errorf("%s gives %v, want %q", setting, err, want)
		}
	}
}

func TestAnAppWithOtherWorkNeedsNoAddress(t *testing.T) {
	const app = "tenants: {acme: {apps: {bot: {runtime: {type: node, directory: /srv/bot}"
	cfg, err := parseTexts(app + `, background: {mail: {command: x, workers: {min: 6}, backlog: {command: y, per_worker: 20}}},
  jobs: {digest: {command: z, schedule: "0 7 * * *", timezone: europe/berlin}}}}}}`)
	equal(t, err, nil)
	mail, digest := cfg.Apps()[0].Background[0], cfg.Apps()[0].Jobs[0]
	if s := mail.Scaling(); s.Max != 6 || s.Mode != policy.Auto || s.Policy != (policy.Backlog{PerWorker: 20}) || s.Rules.Hold != 10*time.Second {
		t.Errorf("the workers have %+v", s)
	}
	equal(t, digest.Calendars()[0], "*-*-* 07:00:00 Europe/Berlin")
	for rest, want := range map[string]string{"}}}}": "listen is missing", ", hosts: [a.test], background: {b: {command: x}}}}}}": "takes no requests"} {
		if _, err := parseTexts(app + rest); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
