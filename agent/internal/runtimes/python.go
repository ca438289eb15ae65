package runtimes

func (r *Revision) runPython() error { return nil }
