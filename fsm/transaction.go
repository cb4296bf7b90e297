package fsm

import "warren/fsm/sorted"

// uncommitted is what the open transaction has settled. The deliveries stay unacknowledged until
// the commit, so neither a settlement nor a rollback takes longer for covering many.
type uncommitted struct {
	// Their order by tag is one to carry them out in: a multiple takes what those before it left.
	settlements sorted.List[settlement]
	through     uint64 // No delivery up to this tag is left to settle.
}

func (u *uncommitted) add(s settlement) {
	if u.settlements.Insert(s); s.multiple {
		u.through = s.tag
	}
}

func (u *uncommitted) covers(tag uint64) bool {
	if u.settlements.Len() == 0 {
		return false
	}
	_, named := u.settlements.Find(settlement{tag: tag})
	return named || tag <= u.through
}
