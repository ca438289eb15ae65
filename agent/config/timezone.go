package config

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"
	"time"
)

var zoneName = regexp.MustCompile(`^[A-Za-z][\w+/-]{0,63}$`)

// timezone gives the name as the host's database spells it, which is how systemd needs it.
var timezone = scalar(shape{name: "time zone"}, func(text string) (string, error) {
	if zoneName.MatchString(text) && text != "Local" {
		name := spellZone(text)
		if _, err := time.LoadLocation(name); err == nil {
			return name, nil
		}
	}
	return "", fmt.Errorf("%s is not a time zone of this host; write one that timedatectl list-timezones shows, such as Europe/Berlin or UTC", quote(text))
})

func spellZone(text string) (name string) {
	for part := range strings.SplitSeq(text, "/") {
		entries, _ := os.ReadDir(path.Join("/usr/share/zoneinfo", name))
		for _, entry := range entries {
			if strings.EqualFold(entry.Name(), part) {
				part = entry.Name()
			}
		}
		name = path.Join(name, part)
	}
	return name
}

// ZoneNamed takes the value of a timezone setting, which the loader has checked. Empty is the host's zone.
func ZoneNamed(name string) *time.Location {
	if zone, err := time.LoadLocation(spellZone(name)); err == nil && name != "" {
		return zone
	}
	return time.Local
}
