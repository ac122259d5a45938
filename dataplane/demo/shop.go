package demo

import (
	"bufio"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/millrace/millrace/dataplane/protocol/cat/cattest"
)

// The shop's services. The last three are also its consumer groups.
const (
	storefront = "storefront"
	catalogue  = "catalogue"
	checkout   = "checkout"
	payment    = "payment"
	billing    = "billing"
	warehouse  = "warehouse"
	mailer     = "mailer"
)

var (
	services = []string{storefront, catalogue, checkout, payment, billing, warehouse, mailer}
	goods    = []string{"龙井茶", "Stone-ground flour", "紫砂壶", "Rye starter", "Linen apron", "竹蒸笼"}
)

const (
	machines = 2
	// outageAge is how long before the demo's start payments began to fail.
	outageAge = 8 * time.Minute

	gatewayTimeout = "com.example.shop.payment.GatewayTimeoutException"
	gatewayStack   = gatewayTimeout + `: 支付网关超时: no answer from the bank
	at com.example.shop.payment.BankClient.authorize(BankClient.java:88)
	at com.example.shop.payment.PaymentService.charge(PaymentService.java:41)
	at com.example.shop.rpc.Dispatcher.dispatch(Dispatcher.java:112)
Caused by: java.net.SocketTimeoutException: Read timed out
	at com.example.shop.payment.BankClient.readReply(BankClient.java:131)
	... 3 more`
	missingPrice = "java.lang.NullPointerException"
	priceStack   = missingPrice + `: the item has no price
	at com.example.shop.catalogue.Pricing.of(Pricing.java:27)
	at com.example.shop.catalogue.ItemService.describe(ItemService.java:64)`
)

// shop makes up trees. It is for one goroutine.
type shop struct {
	// out keeps its first error for Flush.
	out           *bufio.Writer
	random        *rand.Rand
	opened        time.Time
	lastHeartbeat time.Time
	trees         int
}

// serve handles a customer, and returns when the next one comes and any order that was paid.
func (s *shop) serve(at time.Time) (next time.Time, placed *order) {
	if minute := at.Truncate(time.Minute); !minute.Equal(s.lastHeartbeat) {
		s.lastHeartbeat = minute
		s.heartbeats(at)
	}
	item := goods[s.random.IntN(len(goods))]
	switch dice := s.random.Float64(); {
	case dice < 0.2:
		s.page(at, "/", func(t *thread) { t.cache("home:get") })
	case dice < 0.4:
		s.page(at, "/search", func(t *thread) {
			t.event("Search", item, "")
			t.call(catalogue, "ItemService.search", func(t *thread) { t.query("catalogue", "items.search", "select", 28) })
		})
	case dice < 0.7:
		s.page(at, "/item/{id}", func(t *thread) { t.call(catalogue, "ItemService.describe", describe) })
	default:
		o := newOrder(s.random, item)
		if s.page(at, "/checkout", func(t *thread) { t.call(checkout, "OrderService.place", o.place) }) {
			placed = &o
		}
	}
	busy := 1 + 0.25*math.Sin(float64(at.Unix())/700)
	return at.Add(time.Duration((0.2 + 0.6*s.random.Float64()) / busy * float64(time.Second))), placed
}

// page reports whether the request succeeded.
func (s *shop) page(at time.Time, url string, work func(*thread)) bool {
	t := s.thread(storefront, at, nil)
	t.run("URL", url, func(t *thread) {
		t.event("URL.Client", []string{"web", "iOS", "Android"}[s.random.IntN(3)], "")
		t.work(2)
		work(t)
		t.work(5)
	})
	return !t.failed
}

func describe(t *thread) {
	if t.cache("item:get"); t.random.IntN(4) == 0 {
		t.query("catalogue", "items.find", "select", 4)
	}
	// A bad release came and went some time ago.
	if ago := t.opened.Sub(t.now); ago > 38*time.Minute && ago < 45*time.Minute && t.random.IntN(5) == 0 {
		t.throw(missingPrice, priceStack)
	}
}

func (o *order) place(t *thread) {
	t.cache("cart:get")
	t.query("orders", "orders.create", "insert", 9)
	if t.call(payment, "PaymentService.charge", o.charge); t.failed {
		return
	}
	t.query("orders", "orders.markPaid", "update", 6)
	t.publish(ordersTopic, billing, warehouse)
	t.publish(emailsTopic, mailer)
	t.metric("Orders", "C", "1")
	t.metric("Revenue (元)", "S", fmt.Sprint(o.Total))
	t.metric("Items sold", "C", fmt.Sprint(o.Quantity))
}

func (o *order) charge(t *thread) {
	t.query("payments", "payments.begin", "insert", 5)
	failing := 0.004
	if since := t.now.Sub(t.opened.Add(-outageAge)); since > 0 {
		failing = min(0.2+since.Minutes()/12, 0.6)
	}
	t.transaction("Bank", "authorize", func() {
		if t.work(22); t.random.Float64() < failing {
			t.now = t.now.Add(300 * time.Millisecond)
			t.throw(gatewayTimeout, gatewayStack)
		}
	})
}

func (s *shop) heartbeats(at time.Time) {
	for i, service := range services {
		for machine := range machines {
			// The heap fills, and is collected every few minutes.
			heap := 2e8 + 3e7*float64((int(at.Unix()/60)+5*i+4*machine)%11) + 1e7*s.random.Float64()
			threads := 40 + s.random.IntN(6)
			if service == payment && at.After(s.opened.Add(-outageAge)) {
				threads *= 3
			}
			status := fmt.Sprintf(`<status><extension id="jvm"><extensionDetail id="HeapUsed" value="%.0f"/><extensionDetail id="ActiveThreads" value="%d"/></extension>`+
				`<extension id="system"><extensionDetail id="LoadAverage" value="%.2f"/></extension></status>`, heap, threads, 0.6+s.random.Float64()/2)
			t := s.thread(service, at, nil)
			t.tree.IP, t.tree.Hostname = address(service, machine)
			t.run("System", "Status", func(t *thread) {
				t.add(cattest.Node{Heartbeat: true, Type: "Heartbeat", Name: t.tree.IP, Status: success, Data: status})
				t.work(3)
			})
		}
	}
}
