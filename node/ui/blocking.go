package ui

import (
	"slices"
	"strings"

	"warren/fsm"
)

// maxBanners keeps the banners from covering the page.
const maxBanners = 3

// banners is what each page says of publishers that wait.
type banners struct {
	All       string // Why nobody may publish, if so.
	Nodes     string // Those with an alarm.
	Blockages []blockageBanner
	Others    int // Blocked connections that no banner counts.
}

type blockageBanner struct {
	fsm.Blocked
	Alarm bool   // It is no virtual host's own limit.
	URL   string // Of the queue or exchange, if it names one.
}

func (r *request) banners() banners {
	var nodes []string
	for _, alarm := range r.service.Alarms() {
		nodes = append(nodes, alarm.Node)
	}
	b := banners{All: r.service.AllBlocked(), Nodes: strings.Join(slices.Compact(nodes), ", ")}
	for _, blocked := range r.actor.Blockages() {
		holder := blocked.Holder
		banner := blockageBanner{blocked, holder.Kind != "" || holder.VHost == "", when(holder.Kind != "", at("/"+holder.Kind, holder.VHost, holder.Name))}
		switch {
		case b.All != "" && holder.VHost == "": // The first banner says as much.
		case len(b.Blockages) == maxBanners:
			b.Others += blocked.Connections
		default:
			b.Blockages = append(b.Blockages, banner)
		}
	}
	return b
}
