package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/scalws/scalws/test/internal/testbed"
)

func TestProtocolsPassThrough(t *testing.T) {
	testbed.Run(t, func(b *testbed.Bed) {
		b.Serve(shopConfig(nodeRuntime, `{min: 1}`))
		b.WaitReady(shop, 1)
		checkWebSocket(t, b)
		checkEventStream(t, b)
		checkExpect(t, b)
	})
}

func checkWebSocket(t *testing.T, b *testbed.Bed) {
	ctx, cancel := context.WithTimeout(t.Context(), b.Patience)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, "ws://"+shopAddress+"/chat", nil)
	b.Must(err)
	for _, sent := range []string{"hello", strings.Repeat("long ", 4000)} {
		b.Must(conn.Write(ctx, websocket.MessageText, []byte(sent)))
		if _, got, err := conn.Read(ctx); string(got) != sent {
			t.Errorf("WebSocket echoed %.20q (%v), want %.20q", got, err, sent)
		}
	}
	b.Must(conn.Close(websocket.StatusNormalClosure, ""))
}

// The stream is endless and slow, so a proxy that buffers delivers nothing.
func checkEventStream(t *testing.T, b *testbed.Bed) {
	response, err := b.Client().Get("http://" + shopAddress + "/events?every=250")
	b.Must(err)
	defer response.Body.Close()
	lines := bufio.NewReader(response.Body)
	for _, want := range []string{"data: 1\n", "\n", "data: 2\n"} {
		if got, err := lines.ReadString('\n'); got != want {
			t.Fatalf("event stream gave %q (%v), want %q", got, err, want)
		}
	}
}

func checkExpect(t *testing.T, b *testbed.Bed) {
	const target = "/echo?a=1;b=%zz&c=%2F"
	conn, err := net.Dial("tcp", shopAddress)
	b.Must(err)
	defer conn.Close()
	b.Must(conn.SetDeadline(time.Now().Add(b.Patience)))
	answers := bufio.NewReader(conn)

	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: shop.example\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n", target)
	response, err := http.ReadResponse(answers, nil)
	b.Must(err)
	if response.StatusCode != http.StatusContinue {
		t.Fatalf("before the body: %s, want 100 Continue", response.Status)
	}
	fmt.Fprint(conn, "hello")
	for response.StatusCode == http.StatusContinue {
		response, err = http.ReadResponse(answers, nil)
		b.Must(err)
	}
	var echo testbed.Echo
	b.Must(json.NewDecoder(response.Body).Decode(&echo))
	if echo.Bytes != 5 || echo.URL != target || echo.Headers["host"] != "shop.example" || echo.Headers["x-forwarded-for"] != "127.0.0.1" {
		t.Errorf("the worker got %d bytes for %s with %v", echo.Bytes, echo.URL, echo.Headers)
	}
}
