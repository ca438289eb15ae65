package testbed

import "path/filepath"

// Beside returns a bed for another agent on the same manager, as if on another host.
// Its tenants need names of their own. b's Deliveries include its workers'.
func (b *Bed) Beside(name, admin string) *Bed {
	b.t.Helper()
	other := *b
	other.Dir, other.Admin, other.agents = filepath.Join(b.Dir, name), admin, nil
	other.StateDir, other.ConfigFile = other.Path("state"), other.Path("scalws.yaml")
	other.AppDir = other.InstallApp("node", "app")
	b.t.Cleanup(other.finish)
	return &other
}
