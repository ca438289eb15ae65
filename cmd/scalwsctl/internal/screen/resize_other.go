//go:build !unix

package screen

import "os"

// Resizes never receives, as there is no such signal here. The next frame has the new size.
func Resizes() <-chan os.Signal { return nil }
