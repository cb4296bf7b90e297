//go:build ui

package ui_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/chromedp"

	"warren/test/harness"
)

func TestBrowserRefreshesWithoutDisturbing(t *testing.T) {
	w := newTenant(t, "management")
	b, c := w.browse(), w.connect(w.node)
	for i := range 60 {
		c.declare(fmt.Sprintf("queue-%02d", i), nil)
	}
	b.open("/queues")
	b.click("Next")
	b.see("#list", "queue-59", "51–60 of 60 queues")
	b.click("Ready")
	b.see("#list", "1–50 of 60 queues")

	// The row with the focus moves to the top.
	b.until("a place in the list", `() => {
		document.querySelector("#list tbody tr:nth-child(30) a").focus();
		scrollTo(0, 700);
		window.chosen = document.activeElement;
	}`)
	chosen, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`window.chosen.textContent`))
	must(t, err)
	c.send(chosen, "a", "b", "c")
	b.see("#list tbody tr", chosen+" 3 ")
	b.until("the focus and the scroll position to stay", `() =>
		(document.activeElement !== window.chosen || Math.abs(scrollY - 700) > 60) && document.activeElement.nodeName + " at " + scrollY`)

	b.press("[type=search]", "queue-5")
	b.see("#list .pager", "10 queues")
	c.send("queue-55", "a", "b", "c", "d")
	b.see("#list tbody tr", "queue-55 4 ")
	b.do(chromedp.KeyEvent("5"))
	b.see("#list .pager", "1 queue")
	b.leave("a reload", `() => location.reload()`)
	b.see("#list .pager", "1 queue")

	b.click("queue-55")
	_, err = c.QueueDelete("queue-55", false, false, false)
	must(t, err)
	b.see("#gone", "No queue 'queue-55'")
	w.put(object{"password": "another", "tags": "management"}, "users", w.name)
	b.see("h1", "Log in")
}

func TestBrowserOutlivesTheLeader(t *testing.T) {
	cluster := harness.Start(t, harness.Config{Size: 3})
	leader := cluster.Leader()
	follower := cluster.Followers()[0]
	onLeader, onFollower := newBrowser(t, leader), newBrowser(t, follower)
	for _, b := range []*browser{onLeader, onFollower} {
		b.logIn("guest", "guest")
		b.see("#verdict", "All is well")
		b.until("a mark that a reload would remove", `() => { window.mark = true }`)
	}

	leader.Kill()
	onLeader.see("#offline", "not answering")
	onFollower.see("#verdict", "Trouble on 1 node")
	onFollower.see(fmt.Sprintf("#nodes [data-key=%q]", leader.Name), "follower", "No report")
	onFollower.see("#nodes", "leader Running")
	cluster.Leader()
	follower.WaitReady()
	api(t, follower, http.MethodPut, object{"durable": true}, "queues", "/", "made meanwhile")

	leader.Restart()
	for _, b := range []*browser{onLeader, onFollower} {
		b.seeNo("#offline")
		b.see("#stats", "Queues 1 ")
		b.see("#verdict", "All is well")
		b.until("the page not to have been reloaded", `() => !window.mark && "it was"`)
	}
}

func TestBrowserFitsEveryPageOnAPhone(t *testing.T) {
	w := newTenant(t, "administrator")
	w.furnish()
	b := w.browse()
	b.do(chromedp.EmulateViewport(375, 700))
	longest := map[string]string{} // For each path, the address with the most awkward names.
	for address, page := range w.visit().crawl() {
		if path := page.Request.URL.Path; page.isPage() && len(address) > len(longest[path]) {
			longest[path] = address
		}
	}
	for _, address := range longest {
		b.open(address)
		b.until(address+" to fit, with labels and no stray markup", `() => {
			const root = document.documentElement;
			if (root.scrollWidth > root.clientWidth) return "it is " + root.scrollWidth + " pixels wide";
			const controls = [...document.querySelectorAll("input:not([type=hidden]), select, textarea")];
			const fault = controls.find(c => !c.labels.length && !c.ariaLabel) ?? document.querySelector("main img");
			return fault?.outerHTML;
		}`)
	}
}
