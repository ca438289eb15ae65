package fastcgi

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/fcgi"
	"strings"
	"testing"
)

func records(kindsAndContents ...any) []byte {
	var out bytes.Buffer
	w := bufio.NewWriter(&out)
	for i := 0; i < len(kindsAndContents); i += 2 {
		writeRecord(w, byte(kindsAndContents[i].(int)), []byte(kindsAndContents[i+1].(string)))
	}
	w.Flush()
	return out.Bytes()
}

func read(stream []byte) (*http.Response, []byte, error) {
	res, err := ReadResponse(bufio.NewReader(bytes.NewReader(stream)), nil)
	if err != nil {
		return nil, nil, err
	}
	body, err := io.ReadAll(res.Body)
	return res, body, err
}

func TestRoundTripWithAnotherImplementation(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	go func() {
		_ = fcgi.Serve(l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("Long", r.Header.Get("Long"))
			w.WriteHeader(http.StatusTeapot)
			_, _ = w.Write(body)
		}))
	}()
	conn, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	long, body := strings.Repeat("h", 300), strings.Repeat("0123456789", 20_000)
	variables := map[string]string{"REQUEST_METHOD": "POST", "SERVER_PROTOCOL": "HTTP/1.1", "REQUEST_URI": "/", "HTTP_LONG": long}
	if err := WriteRequest(bufio.NewWriter(conn), variables, strings.NewReader(body)); err != nil {
		t.Fatal(err)
	}
	res, err := ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(res.Body); err != nil || string(got) != body || res.StatusCode != http.StatusTeapot || res.Header.Get("Long") != long {
		t.Errorf("status %d, %d bytes, %v", res.StatusCode, len(got), err)
	}
}

func TestBodyThatBreaksOffIsNotTakenForWhole(t *testing.T) {
	if _, body, err := read(records(stdout, "A: b\r\n\r\nha", stderr, "oops", stdout, "lf")); string(body) != "half" || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q, %v", body, err)
	}
}

func FuzzReadResponse(f *testing.F) {
	f.Add(records(stdout, "Status: 404 Not Found\r\n\r\nno", stderr, "x", stdout, "", endRequest, "\x00\x00\x00\x00\x00\x00\x00\x00"))
	f.Add(records(stdout, "Location: /\n", stdout, "\n", endRequest, ""))
	f.Add(records(stdout, "Status: 101\n\n", endRequest, ""))
	f.Fuzz(func(t *testing.T, stream []byte) {
		if res, body, err := read(stream); err == nil && (res.StatusCode < 200 || res.StatusCode > 999 || len(body) > len(stream)) {
			t.Errorf("status %d and %d bytes from %d", res.StatusCode, len(body), len(stream))
		}
	})
}
