package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/scalws/scalws/agent/admin"
	"github.com/scalws/scalws/test/internal/testbed"
)

func TestTheOverviewPutsTroubleFirst(t *testing.T) {
	testbed.Need(t, testbed.Program("chromium", "chromium"))
	testbed.Run(t, func(b *testbed.Bed) {
		b.Patience *= 4 // a browser is slow on crowded cores
		apps := `stuck: {listen: 127.0.0.1:8081, runtime: ` + nodeRuntime + `, workers: {max: 1, max_concurrency: 1}}
wrong: {listen: 127.0.0.1:8082, runtime: ` + nodeRuntime + `}
zombie: {listen: 127.0.0.1:8083, runtime: {type: exec, directory: "{{app}}", command: [sh, -c, "echo no database; exit 3"]}}
`
		for i := range 37 {
			apps += fmt.Sprintf(`app%02d: {runtime: {type: exec, directory: "{{app}}"}, background: {mail: {command: ["true"], workers: {min: 0, autoscale: off}}}}`+"\n", i)
		}
		apps = strings.Replace(apps, "app00: {", `app00: {jobs: {digest: {command: ["true"], schedule: "0 7 29 2 *"}}, `, 1)
		b.Serve(testbed.AppsConfig(apps) + "\n    pools:\n      " + sleepPool("sessions", "max_active: 1") + "\n")
		b.WaitReady("acme/stuck", 1)
		b.WaitReady("acme/wrong", 1)
		page := openBrowser(t, b)
		defer page.close()

		b.StartLoad(testbed.Traffic{Address: "127.0.0.1:8081", Clients: 46, Delay: 200 * time.Millisecond, Pause: time.Millisecond})
		b.StartLoad(testbed.Traffic{Address: "127.0.0.1:8082", Clients: 1, Query: "status=500"})
		pool := b.Pool("acme/sessions")
		pool.Acquire("ana")
		if _, err := pool.TryAcquire(t.Context(), admin.Claim{Identity: "bo"}); err == nil {
			t.Fatal("the pool took one too many")
		}
		page.open("")
		page.wait(`refresh() && /zombie\s+Crash loop: its worker exited with status 3.*wrong\s+100% of its answers are errors/s.test(text("tbody tr:nth-child(-n+2)"))`)
		page.wait(`refresh() && /stuck\s+At its maximum of 1 worker, with 4[45] queued/.test(text("tbody tr:nth-child(-n+4)"))`)
		page.wait(`refresh() && /sessions\s+Full: 1 held.*refused/.test(text("tbody tr:nth-child(-n+4)"))`)
		page.wait(`all("tbody tr")[3].getBoundingClientRect().bottom <= innerHeight && all("tbody tr").length == 78 && fits()`)
		page.photograph("overview-phone")
		page.resize(1100, 420)
		page.photograph("overview")

		page.wait(`(filter.value = "CRASH", filter.dispatchEvent(new Event("input")), filter.focus(), all("tbody tr:not([hidden])").length == 1)`)
		page.press("Tab")
		page.press("Enter")
		page.wait(`location.hash == "#/app/acme/zombie" && /@1.service: .*exited with status 3/.test(text(".titled")) && text("form").includes("Show the log")`)
		token, err := os.ReadFile(b.Path("state/scalws/tokens/127.0.0.1_9750"))
		b.Must(err)
		for _, c := range [][2]string{{"wrong", `text("section").includes("Could not load the log")`}, {string(token), `text(".log").includes("no database")`}} {
			page.wait(fmt.Sprintf(`(all("[type=password]")[0].value = %q, all("[type=password]")[0].focus(), true)`, c[0]))
			page.press("Enter")
			page.wait(c[1])
		}
		// A user manager may have no memory controller, so the page is handed a tenant's figures. The guest's tests have real ones.
		page.wait(`(window.fetch = (real => async (...args) => {
			const answer = await real(...args), body = args[0].startsWith("status") && await answer.json();
			return body ? Response.json({...body, tenants: [{...body.tenants[0], memory_bytes: 300 << 20, memory_limit_bytes: 400 << 20}]}) : answer;
		})(fetch), true)`)
		page.wait(`refresh() && all("meter:not([hidden])")[0]?.value == 0.75 && /300 MiB of 400 MiB/.test(text(".memory"))`)
		page.open("#/app/acme/app00")
		page.wait(`/digest, on 0 7 29 2 \*: no run has ended yet; next at/.test(text(".titled")) && text("a").includes("acme/app00.mail")`)
	})
}

func TestAnAppsChartsOutlastTheAgent(t *testing.T) {
	testbed.Need(t, testbed.Program("chromium", "chromium"))
	testbed.Run(t, func(b *testbed.Bed) {
		b.Patience *= 4 // a browser is slow on crowded cores
		const reason = "<b id=bold>busy</b> &amp; <img src=/picture>"
		installPolicy(b, "markup", "def evaluate(s, params):\n    return scale_out(1, '"+reason+"')\n")
		agent := b.Serve(strings.Replace(shopConfig(nodeRuntime, "{max: 2, autoscale: auto, scaling: {type: markup}}"), "interval: 1s", "interval: 500ms", 1))
		began := time.Now().UTC()
		b.StartLoad(testbed.Traffic{Address: shopAddress, Clients: 2, Delay: 10 * time.Millisecond})
		page := openBrowser(t, b)
		defer page.close()
		b.WaitReady(shop, 2)
		page.open("#/app/acme/shop?since=" + began.Format(time.RFC3339))
		page.wait(`refresh() && text("figure h3") == "Load\nWorkers\nLatency\nErrors\nQueue" && /arrivals: [1-9]/.test(text(".value")) && fits()`)
		page.wait(fmt.Sprintf(`text(".decisions").includes(%q) && all("#bold, img").length == 0`, reason))

		for range 30 {
			b.Ctl("pause", "shop")
			b.Ctl("resume", "shop")
		}
		agent.Stop()
		stopped := time.Now()
		page.wait(`refresh() && offline.innerText.includes("unreachable")`)
		// A restart that takes a small part of a window leaves no gap to draw.
		b.WaitFor("two windows have been missed", func() bool { return time.Since(stopped) > time.Second })
		b.StartAgent()
		page.resize(1100, 1000)
		page.call("Page.reload", "{}", nil)
		page.wait(fmt.Sprintf(`refresh() && offline.innerText == "" && text(".decisions").includes(%q) && all("figure:first-child path.line").length > 1`, reason))
		page.wait(`all(".mark").map(m => m.getBoundingClientRect()).every((box, i, boxes) => i == 0 || box.left >= boxes[i-1].right - 0.1) && all(".several").length > 0`)

		b.Ctl("stop", "shop")
		page.wait(`refresh() && /arrivals: 0\s.*ready: 0\s/s.test(text(".value")) && text(".readout").includes("stopped")`)
		page.wait(`refresh() && all(".mark").length > 2`)
		page.open(fmt.Sprintf("#/app/acme/shop?since=%s&until=%s", began.Format(time.RFC3339), time.Now().UTC().Add(time.Second).Format(time.RFC3339)))
		page.wait(`text(".range").includes("Later") && all(".mark").length > 2`)
		for _, c := range []struct {
			mark   string
			pixels float64
		}{{".mark:first-child", 3}, {".mark:nth-child(2)", -3}, {".mark:last-child", 3}} {
			page.mouse(c.mark, 0.5, c.pixels, "Pressed", "Released")
			page.wait(fmt.Sprintf(`all(%q)[0].ariaPressed == "true" && all("[aria-pressed=true]").length == 1 && all("li.chosen").length == (parseInt(text(%[1]q)) || 1)`, c.mark))
		}
		page.wait(`(all(".plots")[0].focus(), true)`)
		page.press("Home")
		page.press("ArrowRight")
		page.wait(`/arrivals: [1-9]/.test(text(".value")) && !text(".readout").includes("stopped")`)
		page.photograph("app")
		page.resize(360, 1400)
		page.photograph("app-phone")
		page.mouse(".plots", 0.3, 0, "Moved", "Pressed")
		page.wait(`(window.before = location.hash, true)`)
		page.mouse(".plots", 0.9, 0, "Moved", "Released")
		page.wait(`location.hash != before && location.hash.includes("until=")`)

		page.open("#/app/acme/shop?since=2020-01-01T00:00:00Z&until=2020-01-02T00:00:00Z")
		page.wait(`text(".notice").startsWith("No measurements")`)
		page.open("#/app/acme/gone")
		page.wait(`text(".notice").startsWith("Could not load")`)
	})
}
