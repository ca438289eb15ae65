package proxy

import (
	"bufio"
	"io"
	"net/http/httputil"
	"sync"
)

const (
	bodyBufferSize = 32 << 10
	// streamBufferSize is small because thousands of quiet streams may each hold two.
	streamBufferSize = 4 << 10
)

// buffers belong to a call, so an idle connection holds none.
type buffers struct {
	r *bufio.Reader
	w *bufio.Writer
}

var bufferPool = sync.Pool{New: func() any { return &buffers{bufio.NewReader(nil), bufio.NewWriter(nil)} }}

var bodyBufferPool = sync.Pool{New: func() any { return new([bodyBufferSize]byte) }}

type bodyBuffers struct{}

func (bodyBuffers) Get() []byte  { return bodyBufferPool.Get().(*[bodyBufferSize]byte)[:] }
func (bodyBuffers) Put(b []byte) { bodyBufferPool.Put((*[bodyBufferSize]byte)(b)) }

type streamBuffers struct{}

func (streamBuffers) Get() []byte { return make([]byte, streamBufferSize) }
func (streamBuffers) Put([]byte)  {}

// copyWith hides ReadFrom and WriteTo, which would bring a buffer of their own.
func copyWith(pool httputil.BufferPool, dst io.Writer, src io.Reader) (int64, error) {
	buffer := pool.Get()
	defer pool.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{dst}, struct{ io.Reader }{src}, buffer)
}
