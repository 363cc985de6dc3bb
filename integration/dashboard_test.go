package integration

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weir/weir/internal/probe"
)

// needsProgram returns the first of the named programs that is on PATH. If there is none, it
// skips the test, or fails it if WEIR_TEST_ALL is set.
func needsProgram(t *testing.T, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("WEIR_TEST_ALL") != "" {
		t.Fatalf("%s is not on PATH", names[0])
	}
	t.Skipf("%s is not on PATH", names[0])
	return ""
}

// A tab is a page in Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context //nolint:containedctx // it is how chromedp names a tab

	mu         sync.Mutex
	violations []string // These are uncaught exceptions, and requests for anything but the page and the API.
}

func openTab(t *testing.T, address string) *tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(needsProgram(t, "chromium", "chromium-browser", "google-chrome")), chromedp.WSURLReadTimeout(waitTimeout),
		chromedp.NoSandbox, // CI runners forbid the sandbox, and the browser opens only the dashboard.
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	b := &tab{t: t}
	ctx, closeTab := chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			b.violations = append(b.violations, fmt.Sprint(e.ExceptionDetails.Text, e.ExceptionDetails.Exception))
		case *network.EventRequestWillBeSent:
			if url := e.Request.URL; !strings.HasPrefix(url, "data:") && url != "http://"+address+"/" && !strings.HasPrefix(url, "http://"+address+"/api/") {
				b.violations = append(b.violations, url)
			}
		}
	}))
	t.Cleanup(closeTab)
	b.ctx = ctx
	must(t, chromedp.Do(ctx, chromedp.Navigate("http://"+address)))
	return b
}

func (b *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, waitTimeout)
	defer cancel()
	must(b.t, chromedp.Do(ctx, actions...))
}

// await waits until a JavaScript expression is true. In the expression, $ is document.querySelector.
func (b *tab) await(expression string) {
	b.t.Helper()
	check := chromedp.Evaluate[bool](`(($) => { try { return Boolean(` + expression + `) } catch { return false } })(s => document.querySelector(s))`)
	for deadline := time.Now().Add(waitTimeout); ; time.Sleep(50 * time.Millisecond) {
		holds, err := chromedp.Run(b.ctx, check)
		must(b.t, err)
		if holds {
			return
		} else if time.Now().After(deadline) {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.body.innerText`))
			b.t.Fatalf("%s does not hold in:\n%s", expression, text)
		}
	}
}

func (b *tab) setAppearance(width int64, scheme string) {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(width, 600))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	must(b.t, err)
}

func TestTheDashboardShowsAndChangesLiveTraffic(t *testing.T) {
	const hostile = `<img src=x onerror="document.title='owned'">`
	upstream := serveTCP(t, func(c *net.TCPConn) { probe.Flood(c) })
	m := fast.startWithAdmin(t, "sesame", proxyTable("web", upstream, `rate = "8mbit"`)+proxyTable(hostile, upstream)+adminTable+`token_file = "token"`)
	b := openTab(t, m.admin)
	var meter probe.Meter
	conn := m.dial(t)
	must(t, conn.SetDeadline(time.Time{}))
	go func() { _ = meter.Drain(conn) }()

	// The test uses only the keyboard.
	b.await(`document.activeElement.name === "token"`)
	b.do(chromedp.KeyEvent("wrong" + kb.Enter))
	b.await(`$("#login").innerText.includes("That token is wrong")`)
	b.do(chromedp.KeyEvent("sesame" + kb.Enter))

	const web = `[data-target=web] `
	shows := func(mbit float64) {
		t.Helper()
		b.await(fmt.Sprintf(`Math.abs($("%sfigcaption .down b").innerText.match(/^(.*) Mbit/)[1] / %g - 1) < 0.1`, web, mbit))
	}
	shows(8)
	b.await(`$("` + web + `tbody").innerText.includes("127.0.0.1") && $("` + web + `path.down.line").getAttribute("d").includes("L")`)
	b.await(fmt.Sprintf(`$("#cards h2").textContent === %q && !$("img") && document.title === "weir"`, hostile))

	b.do(chromedp.Focus(chromedp.CSS(web+"[name=rate]")), chromedp.KeyEvent("2"+kb.Enter))
	b.await(`$("` + web + `.problem").innerText.includes("has no unit") && document.activeElement.ariaInvalid`)
	b.do(chromedp.KeyEvent("mbit" + kb.Enter))
	b.await(`$("` + web + `.overridden [name=rate]").placeholder === "2 Mbit/s"`)
	shows(2)
	start, before := time.Now(), meter.Total()
	time.Sleep(time.Second)
	wantNoFaster(t, start, (meter.Total()-before)/2, 250e3) // Only half is counted, because a late reader also finds buffered data.

	b.setAppearance(360, "dark")
	b.await(`document.documentElement.scrollWidth <= 360`)
	b.do(chromedp.KeyEvent(strings.Repeat(kb.Tab, 7)))
	b.await(`document.activeElement.innerText === "Back to the file"`)
	b.do(chromedp.KeyEvent(kb.Enter))
	b.await(`!$(".overridden") && document.activeElement.name === "rate"`)
	shows(8)

	b.do(chromedp.Focus(chromedp.CSS("#cards [name=state]")), chromedp.KeyEvent("s"+kb.Tab+kb.Enter))
	b.await(`$("#cards .state").innerText === "stall"`)

	m.Kill()
	b.await(`$("#trouble").innerText.includes("Lost contact") && $("#contact").innerText === "No answer"`)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.violations != nil {
		t.Errorf("the page did %q", slices.Compact(b.violations))
	}
}

var screenshots = flag.String("screenshots", "", "the folder for pictures of the dashboard")

func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("-screenshots names no folder")
	}
	m := fast.startWithAdmin(t, "", proxyTable("web", serveTCP(t, func(c *net.TCPConn) { probe.Flood(c) }), `link = "wan"`, `client_rate = "30mbit"`, "weight = 3")+
		proxyTable("video", serve(t, probe.Echo), `link = "wan"`, `protocol = "udp"`, `rate = "12mbit"`, `queue = "50ms"`)+
		"[link.wan]\ndown.rate = \"60mbit\"\nup.rate = \"20mbit\"\n"+adminTable)
	b := openTab(t, m.admin)
	for step := range 6 {
		if step < 3 {
			conn := m.dialFrom(t, fmt.Sprint("127.0.0.", 2+step))
			must(t, conn.SetDeadline(time.Time{}))
			go func() { _ = new(probe.Meter).Drain(conn) }()
			flow := m.proxy(t, "video").dialUDPFrom(t, fmt.Sprint("127.0.0.", 5+step))
			must(t, flow.SetDeadline(time.Time{}))
			go probe.Sender{Size: 1200, PerSecond: float64(550 - 100*step)}.Send(t.Context(), flow)
		} else if step == 4 {
			m.command(t, "set video up.rate=8mbit delay=40ms", 0)
		}
		time.Sleep(10 * time.Second)
	}
	t.Log("\n" + m.command(t, "status", 0))
	for name, width := range map[string]int64{"light": 1200, "dark": 1200, "light-narrow": 380} {
		b.setAppearance(width, strings.TrimSuffix(name, "-narrow"))
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600))
	}
}
