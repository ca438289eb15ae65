package units

import (
	"fmt"
	"os"
	"testing"
)

func TestStrayLinesAreNoSlotsAndNoOtherUsers(t *testing.T) {
	for line, want := range map[string]bool{
		`{}`: false,
		fmt.Sprintf(`{"_UID": "%d"}`, os.Getuid()):                false,
		fmt.Sprintf(`{"_UID": "%d"}`, os.Getuid()+1):              true,
		`{"_SYSTEMD_UNIT": "scalws-acme-shop-ab@1.service"}`:      true,
		`{"_SYSTEMD_USER_UNIT": "scalws-acme-shop-ab@1.service"}`: true,
	} {
		if got := attributed([]byte(line)); got != want {
			t.Errorf("attributed(%s) = %t, want %t", line, got, want)
		}
	}
}
