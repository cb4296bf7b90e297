package ui

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"

	"warren/node/manage"
)

//go:embed templates static
var files embed.FS

// page is a view, and the heading that the layout puts above it.
type page struct {
	template string
	Section  string // The entry of the main navigation that it belongs to.
	Title    string
	Parent   link
	Badges   []string
	Actions  []link
	Stats    []stat
	Tabs     []link
	Data     any
}

type link struct {
	Label, URL string
	Style      string // Of a button: "primary", "danger" or none.
}

// stat is a headline figure.
type stat struct{ Label, Value, Unit, URL string }

// offer adds an action if the user may take it.
func (p *page) offer(allowed bool, action link) {
	if allowed {
		p.Actions = append(p.Actions, action)
	}
}

func (p *page) with(template string, data any) *page {
	p.template, p.Data = template, data
	return p
}

// frame is what a template is given.
type frame struct {
	*page
	Actor      *manage.Actor
	Navigation []link
	Notice     notice
	Node       string
	Ready      bool
	Blocking   banners
	path       string
}

// IsCurrent reports whether a tab leads to this page.
func (f frame) IsCurrent(tab link) bool {
	tabPath, _, _ := strings.Cut(tab.URL, "?")
	return tabPath == f.path
}

func showPage(build func(*request) (*page, error)) func(*request) error {
	return func(r *request) error {
		p, err := build(r)
		if err == nil {
			r.render(http.StatusOK, p)
		}
		return err
	}
}

func (r *request) render(status int, p *page) {
	f := frame{page: p, Actor: r.actor, Notice: r.notice, path: r.URL.Path}
	if r.actor != nil {
		f.Node, f.Ready = r.service.NodeName(), r.service.Ready()
		f.Blocking = r.banners()
		f.Navigation = []link{
			{Label: "Overview", URL: "/"},
			{Label: "Queues", URL: "/queues"},
			{Label: "Exchanges", URL: "/exchanges"},
			{Label: "Connections", URL: "/connections"},
			{Label: "Admin", URL: r.adminTabs()[0].URL},
		}
	}
	var html bytes.Buffer
	if err := templates()[p.template].ExecuteTemplate(&html, "layout", f); err != nil {
		r.log.Error("a page could not be rendered", "page", p.template, "error", err)
		http.Error(r.w, "This page could not be rendered. The node's log says why.", http.StatusInternalServerError)
		return
	}
	r.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	r.w.WriteHeader(status)
	_, _ = html.WriteTo(r.w)
}

// templates holds each file of templates/pages, joined with the layout and the shared parts.
// Only a node whose UI is used pays for parsing them.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(functions).ParseFS(files, "templates/*.html"))
	names, _ := fs.Glob(files, "templates/pages/*.html") // The pattern is well formed.
	joined := map[string]*template.Template{}
	for _, name := range names {
		joined[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return joined
})

var assetsDigest = sync.OnceValue(func() string {
	digest := sha256.New()
	names, _ := fs.Glob(files, "static/*") // The pattern is well formed, and what it finds is readable.
	for _, name := range names {
		content, _ := files.ReadFile(name)
		digest.Write(content)
	}
	return fmt.Sprintf("%.6x", digest.Sum(nil))
})

// asset returns an address that changes with the static files, so browsers may keep them.
func asset(name string) string { return address("/static/"+name, "v", assetsDigest()) }

// The system's table of types is not asked: some Windows machines call scripts plain text.
var assetTypes = map[string]string{".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("file")
	if r.URL.Query().Get("v") == assetsDigest() { // During an upgrade, the page may be another version's.
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	w.Header().Set("Content-Type", assetTypes[path.Ext(name)]+"; charset=utf-8")
	http.ServeFileFS(w, r, files, "static/"+name)
}
