package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/scalws/scalws/test/internal/testbed"
)

// A browser is one tab of headless Chromium, driven over its DevTools pipe.
type browser struct {
	t        *testing.T
	b        *testbed.Bed
	commands *os.File
	answers  *bufio.Reader
	session  string
	lastID   int
	close    func()
	// requests are the tab's URLs; faults are its exceptions and breaches of the content policy.
	requests, faults []string
}

// openBrowser has a phone's screen.
func openBrowser(t *testing.T, b *testbed.Bed) *browser {
	theirIn, commands, err := os.Pipe()
	b.Must(err)
	answers, theirOut, err := os.Pipe()
	b.Must(err)
	// The browser has to outlast a wait that fails, to show what was on the page.
	cmd := b.CommandFor(2*b.Patience, "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
		"--remote-debugging-pipe", "--user-data-dir="+b.Path("chromium"), "about:blank")
	cmd.ExtraFiles = []*os.File{theirIn, theirOut}
	b.Must(cmd.Start())
	b.Must(theirIn.Close())
	b.Must(theirOut.Close())

	c := &browser{t: t, b: b, commands: commands, answers: bufio.NewReader(answers)}
	var tab struct{ TargetID, SessionID string }
	c.call("Target.createTarget", `{"url": "about:blank"}`, &tab)
	c.call("Target.attachToTarget", fmt.Sprintf(`{"targetId": %q, "flatten": true}`, tab.TargetID), &tab)
	c.session = tab.SessionID
	for _, domain := range []string{"Network", "Runtime", "Log"} {
		c.call(domain+".enable", "{}", nil)
	}
	c.resize(360, 640)
	// Chromium quits when the pipe closes, and must not write to the bed after that.
	c.close = func() {
		_ = commands.Close()
		_ = cmd.Wait()
		_ = answers.Close()
		for _, url := range c.requests {
			if !strings.HasPrefix(url, "http://"+b.Admin+"/") && !strings.HasPrefix(url, "data:") || strings.HasSuffix(url, "/picture") {
				t.Errorf("the page requested %s", url)
			}
		}
		if len(c.faults) > 0 {
			t.Errorf("the page had the faults %q", c.faults)
		}
	}
	return c
}

func (c *browser) call(method, params string, result any) {
	c.lastID++
	_, err := fmt.Fprintf(c.commands, `{"id": %d, "sessionId": %q, "method": %q, "params": %s}`+"\x00", c.lastID, c.session, method, params)
	c.b.Must(err)
	for {
		data, err := c.answers.ReadBytes(0)
		c.b.Must(err)
		var message struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
			Params        struct {
				Request struct{ URL string }
				Entry   struct{ Source string }
			}
		}
		c.b.Must(json.Unmarshal(data[:len(data)-1], &message))
		switch {
		case message.Method == "Network.requestWillBeSent":
			c.requests = append(c.requests, message.Params.Request.URL)
		case message.Method == "Runtime.exceptionThrown", message.Params.Entry.Source == "security":
			c.faults = append(c.faults, string(data))
		case message.Error != nil:
			c.t.Fatalf("%s: %s", method, message.Error)
		case message.ID == c.lastID:
			if result != nil {
				c.b.Must(json.Unmarshal(message.Result, result))
			}
			return
		}
	}
}

// In a test's expressions, all lists elements, and text joins theirs. Coming back to the tab refreshes it, which spares the test a wait.
const pageHelpers = `const all = (s) => [...document.querySelectorAll(s)], text = (s) => all(s).map(e => e.innerText).join("\n"),
	refresh = () => document.dispatchEvent(new Event("visibilitychange")),
	fits = () => document.documentElement.scrollWidth <= document.documentElement.clientWidth`

// wait waits until a JavaScript expression is true.
func (c *browser) wait(expression string) {
	c.b.Eventually(func() error {
		var answer struct{ Result struct{ Value any } }
		script := "{ " + pageHelpers + "; (" + expression + ") || document.body.innerText }"
		c.call("Runtime.evaluate", fmt.Sprintf(`{"expression": %q}`, script), &answer)
		if answer.Result.Value != true {
			return fmt.Errorf("%s is false, with the faults %q, on the page:\n%v", expression, c.faults, answer.Result.Value)
		}
		return nil
	})
}

func (c *browser) resize(width, height int) {
	c.call("Emulation.setDeviceMetricsOverride", fmt.Sprintf(`{"width": %d, "height": %d, "deviceScaleFactor": 1, "mobile": false}`, width, height), nil)
}

func (c *browser) open(fragment string) {
	c.call("Page.navigate", fmt.Sprintf(`{"url": %q}`, "http://"+c.b.Admin+"/"+fragment), nil)
}

// mouse sends events at a point of the first element that matches: a share of its width, moved by some pixels.
func (c *browser) mouse(selector string, share, pixels float64, events ...string) {
	var place struct {
		Result struct {
			Value struct{ X, Y, Width, Height float64 }
		}
	}
	script := fmt.Sprintf(`(e => (e.scrollIntoView({block: "nearest"}), e.getBoundingClientRect().toJSON()))(document.querySelector(%q))`, selector)
	c.call("Runtime.evaluate", fmt.Sprintf(`{"expression": %q, "returnByValue": true}`, script), &place)
	box := place.Result.Value
	for _, event := range events {
		c.call("Input.dispatchMouseEvent", fmt.Sprintf(`{"type": "mouse%s", "x": %g, "y": %g, "button": "left", "clickCount": 1}`,
			event, box.X+share*box.Width+pixels, box.Y+box.Height/2), nil)
	}
}

// press takes Enter, Tab or the name of another key.
func (c *browser) press(key string) {
	text, code := map[string]string{"Enter": "\r"}[key], map[string]int{"Enter": 13, "Tab": 9}[key]
	for _, event := range []string{"keyDown", "keyUp"} {
		c.call("Input.dispatchKeyEvent", fmt.Sprintf(`{"type": %q, "key": %q, "text": %q, "windowsVirtualKeyCode": %d}`, event, key, text, code), nil)
	}
}

// photograph writes a picture of the page into $PAGE_PICTURES, if that is set.
func (c *browser) photograph(name string) {
	if dir := os.Getenv("PAGE_PICTURES"); dir != "" {
		var picture struct{ Data []byte }
		c.call("Page.captureScreenshot", "{}", &picture)
		c.b.Must(os.WriteFile(dir+"/"+name+".png", picture.Data, 0o644))
	}
}
