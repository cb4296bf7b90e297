//go:build ui

package ui_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"warren/test/harness"
)

// browser is a headless Chromium with one tab. Each of its steps waits until it can be done, and
// is safe to repeat, so that neither a slow page nor a refresh can fail it.
type browser struct {
	t    *testing.T
	ctx  context.Context
	node *harness.Node
}

func newBrowser(t *testing.T, node *harness.Node) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU, chromedp.WindowSize(1280, 800), chromedp.StartTimeout(4*harness.Patience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true))
	if path := os.Getenv("CHROMIUM"); path != "" {
		options = append(options, chromedp.ExecPath(path))
	}
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(allocator)
	if err := chromedp.Do(ctx); err != nil {
		closeTab()
		t.Fatalf("starting Chromium (install it, or set CHROMIUM to its path): %v", err)
	}

	console, drained := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(drained)
		for message, err := range console {
			if err != nil {
				return
			}
			if message.IsException() || message.Source == "security" && message.Type == "error" {
				t.Errorf("the page reported: %v", message)
			}
		}
	}()
	t.Cleanup(func() { closeTab(); <-drained })
	return &browser{t, ctx, node}
}

// browse returns a browser in which the tenant has logged in.
func (w *tenant) browse() *browser {
	w.t.Helper()
	b := newBrowser(w.t, w.node)
	b.logIn(w.name, password)
	return b
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	must(b.t, chromedp.Do(ctx, actions...))
}

// until runs a JavaScript function until it returns no complaint.
func (b *browser) until(what, function string, arguments ...any) {
	b.t.Helper()
	encoded, err := json.Marshal(append([]any{}, arguments...))
	must(b.t, err)
	script := fmt.Sprintf(`document.readyState === "complete" ? (%s)(...%s) || "" : "still loading"`, function, encoded)
	harness.Eventually(b.t, what, func() error {
		// A call that a navigation overtakes may never be answered.
		ctx, cancel := context.WithTimeout(b.ctx, 5*time.Second)
		defer cancel()
		complaint, err := chromedp.Run(ctx, chromedp.Evaluate[string](script))
		if complaint != "" {
			return errors.New(complaint)
		}
		return err
	})
}

// leave runs a JavaScript function until it returns no complaint, and waits for the next page.
func (b *browser) leave(what, function string, arguments ...any) {
	b.t.Helper()
	b.until("a page to leave", `() => { window.step = "leave" }`)
	b.until(what, `(...args) => {
		if (window.step !== "leave") return window.step;
		const complaint = (`+function+`)(...args);
		return complaint || (window.step = "no new page came");
	}`, arguments...)
}

func (b *browser) open(address string) {
	b.t.Helper()
	b.leave("the page "+address, `url => { location.assign(url) }`, b.node.HTTPURL()+address)
}

// click follows the last visible link or button with a text.
func (b *browser) click(text string) {
	b.t.Helper()
	b.leave("a click on "+text, `text => {
		const found = [...document.querySelectorAll("a, button")].findLast(e => e.checkVisibility() && e.textContent.trim() === text);
		if (!found) return "it is not in: " + document.body.innerText;
		found.click();
	}`, text)
}

// fill sets the controls with some labels, given labels and values in turn. Any value ticks a
// checkbox.
func (b *browser) fill(pairs ...string) {
	b.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		b.until("the field "+pairs[i], `(label, value) => {
			const control = [...document.querySelectorAll("label")].find(l => l.firstChild.textContent.trim() === label)?.control;
			if (!control) return "it is not in: " + document.body.innerText;
			control.closest("details")?.setAttribute("open", "");
			if (control.type === "checkbox") control.checked = true;
			else if ((control.value = value) !== control.value) return "it does not take " + value;
		}`, pairs[i], pairs[i+1])
	}
}

// see waits until an element shows some texts. Any run of white space counts as one space.
func (b *browser) see(selector string, texts ...string) {
	b.t.Helper()
	b.until(fmt.Sprintf("%s to show %q", selector, texts), `(selector, ...texts) => {
		const element = document.querySelector(selector);
		if (!element?.checkVisibility()) return "it is not visible in: " + document.body.innerText;
		const shown = element.innerText.replace(/\s+/g, " ");
		return !texts.every(text => shown.includes(text)) && "it shows: " + shown;
	}`, append([]any{selector}, anys(texts)...)...)
}

func (b *browser) seeNo(selector string) {
	b.t.Helper()
	b.until(selector+" to go", `selector => document.querySelector(selector)?.checkVisibility() && "it is visible"`, selector)
}

func anys(texts []string) (values []any) {
	for _, text := range texts {
		values = append(values, text)
	}
	return values
}

// press types into an element, as the keyboard would.
func (b *browser) press(selector, keys string) {
	b.t.Helper()
	b.until("the focus on "+selector, `selector => document.querySelector(selector).focus()`, selector)
	b.do(chromedp.KeyEvent(keys))
}

func (b *browser) logIn(user, password string) {
	b.t.Helper()
	b.open("/")
	b.fill("Username", user, "Password", password)
	b.click("Log in")
	b.see("h1", "Overview")
}
