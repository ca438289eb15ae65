package units

import "testing"

func TestASessionsNameGivesBackItsIdentity(t *testing.T) {
	for _, identity := range []string{"ana@example.com", "Zoë", "李", "a-b", "ax2db", "50%25", "a+b c"} {
		name := SessionName("acme", "agents", "1", identity)
		if ref, ok := ParseName(name); !ok || Identity(ref.Instance) != identity {
			t.Errorf("%s gives back %q, want %q", name, Identity(ref.Instance), identity)
		}
	}
}
