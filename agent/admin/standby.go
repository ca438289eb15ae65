package admin

// StandbyBytes is what the app's standbys hold in RAM together.
func (a App) StandbyBytes() (bytes uint64) {
	for _, slot := range a.Slots {
		if slot.MemoryBytes != nil {
			bytes += *slot.MemoryBytes
		}
	}
	return bytes
}
