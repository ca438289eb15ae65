package runtimes

func (r *Revision) runPHP() error { return nil }
