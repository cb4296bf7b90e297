package metrics

import (
	"testing"
	"testing/synctest"
	"time"

	"warren/node/manage"
)

func TestAFloodOfScrapesSpendsATwentiethOfItsTimeCounting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cost, flood = 10 * time.Millisecond, 2 * time.Second
		var spent time.Duration
		collector := totals{take: func() manage.Census {
			time.Sleep(cost)
			spent += cost
			return manage.Census{}
		}}
		for began := time.Now(); time.Since(began) < flood; time.Sleep(time.Millisecond) {
			collector.census()
		}
		if spent != flood/20 {
			t.Errorf("counting took %v of %v", spent, flood)
		}
	})
}
