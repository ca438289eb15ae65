package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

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

func openBrowser(t *testing.T, b *testbed.Bed) *browser {
	theirIn, commands, err := os.Pipe()
	b.Must(err)
	answers, theirOut, err := os.Pipe()
	b.Must(err)
	cmd := b.Command("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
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
	// Chromium quits when the pipe closes, and must not write to the bed after that.
	c.close = func() {
		_ = commands.Close()
		_ = cmd.Wait()
		_ = answers.Close()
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

// wait waits until a JavaScript expression, in which all(selector) lists elements, is true.
func (c *browser) wait(expression string) {
	c.b.Eventually(func() error {
		var answer struct{ Result struct{ Value any } }
		script := "{ const all = (s) => [...document.querySelectorAll(s)]; (" + expression + ") || document.body.innerText }"
		c.call("Runtime.evaluate", fmt.Sprintf(`{"expression": %q}`, script), &answer)
		if answer.Result.Value != true {
			return fmt.Errorf("%s is false, with the faults %q, on the page:\n%v", expression, c.faults, answer.Result.Value)
		}
		return nil
	})
}

func TestTheStatusPage(t *testing.T) {
	testbed.Need(t, testbed.Program("chromium", "chromium"))
	testbed.Run(t, func(b *testbed.Bed) {
		const reason = "<b id=bold>busy</b> &amp; <img src=/picture>"
		installPolicy(b, "markup", "def evaluate(s, params):\n    return scale_out(1, '"+reason+"')\n")
		config := shopConfig(nodeRuntime, "{max: 2, autoscale: auto, scaling: {type: markup}}") +
			"    pools:\n      " + sleepPool("agents", "max_active: 3") + "\n"
		agent := b.Serve(strings.Replace(config, "interval: 1s", "interval: 200ms", 1))
		b.StartLoad(testbed.Traffic{Address: shopAddress, Clients: 1, Delay: 10 * time.Millisecond})
		page := openBrowser(t, b)
		defer page.close()
		b.WaitReady(shop, 2)

		origin := "http://" + b.Admin + "/"
		page.call("Emulation.setDeviceMetricsOverride", `{"width": 360, "height": 2400, "deviceScaleFactor": 1, "mobile": false}`, nil)
		page.call("Page.navigate", fmt.Sprintf(`{"url": %q}`, origin), nil)
		page.wait(`all("figure:has(path.line) h3").map(h => h.textContent).join().startsWith("Load,Workers,Latency,Load,Sessions")`)
		page.wait(`all("summary")[0].innerText.includes("2 of 2 workers ready") && all(".why li").length > 0 && all(".memory")[0].innerText.includes("Memory")`)
		page.wait(fmt.Sprintf(`all(".decisions p").some(p => p.innerText.includes(%q)) && all("#bold, img").length == 0`, reason))
		page.wait(`document.documentElement.scrollWidth <= document.documentElement.clientWidth`)
		page.wait(`all(".mark.up text")[0].dispatchEvent(new MouseEvent("click", {bubbles: true})) && all("li.chosen").length == 1`)
		page.wait(`(filter.value = "AGENTS", filter.dispatchEvent(new Event("input")), all("details:not([hidden])").map(d => d.dataset.id).join() == "acme/agents")`)
		b.WaitFor("the page asks only for what is new", func() bool {
			page.wait("true")
			return slices.ContainsFunc(page.requests, func(url string) bool { return strings.Contains(url, "last=") && !strings.HasSuffix(url, "=360") }) &&
				slices.ContainsFunc(page.requests, func(url string) bool { return strings.Contains(url, "after=") && !strings.HasSuffix(url, "=0") })
		})

		// Coming back to the tab refreshes it at once, which spares the test a wait.
		const comeBack = `document.dispatchEvent(new Event("visibilitychange"))`
		// A user manager may have no memory controller, so the page is handed a tenant's figures.
		page.wait(`(window.fetch = (real => async (...args) => {
			const answer = await (await real(...args)).json();
			answer.tenants?.forEach(t => Object.assign(t, {memory_bytes: 300 << 20, memory_limit_bytes: 400 << 20}));
			return Response.json(answer);
		})(fetch), true)`)
		page.wait(comeBack + ` && all("meter:not([hidden])")[0]?.value == 0.75 && /300.* of 400.*75%/.test(all(".memory")[0].innerText)`)

		agent.Stop()
		page.wait(comeBack + ` && offline.innerText.includes("unreachable")`)
		b.StartAgent()
		page.wait(comeBack + ` && offline.innerText == ""`)

		for _, url := range page.requests {
			if !strings.HasPrefix(url, origin) && url != "data:," || strings.HasSuffix(url, "/picture") {
				t.Errorf("the page requested %s", url)
			}
		}
		if len(page.faults) > 0 {
			t.Errorf("the page had the faults %q", page.faults)
		}
	})
}
