// Command client is the e2e suite's traffic. It runs in a pod, because Service
// addresses cannot be reached from outside most clusters.
//
//	client idle                                 keeps the pod alive for kubectl exec
//	client get URL                              prints the answer, and fails unless its status is 200
//	client delete URL                           the same, with that method
//	client watch URL                            prints one answer after another, each on a line, until standard input ends
//	client send NAMESERVER TOPIC KEY:SECRET     sends each line of standard input; an empty key is anonymous
//	client stream NAMESERVER TOPIC              sends until standard input ends, and prints each outcome
//	client receive NAMESERVER TOPIC GROUP       prints bodies until standard input has ended, and it has had each line of that
//	client cat IP DOMAIN COUNT                  sends COUNT trees; every tenth is a failure
//	client trees ADDRESS DOMAIN COUNT           the same, without asking the router
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/apache/rocketmq-client-go/v2/rlog"

	"github.com/millrace/millrace/test/internal/cat"
)

const timeout = 90 * time.Second

func main() {
	rlog.SetLogLevel("fatal")
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "client:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	is := func(command string, operands int) bool { return len(args) == 1+operands && args[0] == command }
	switch {
	case is("idle", 0):
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer stop()
		<-ctx.Done()
		return nil
	case is("get", 1), is("delete", 1):
		return call(strings.ToUpper(args[0]), args[1])
	case is("watch", 1):
		return watch(args[1])
	case is("send", 3):
		return send(args[1], args[2], args[3])
	case is("stream", 2):
		return stream(args[1], args[2])
	case is("receive", 3):
		return receive(args[1], args[2], args[3])
	case is("cat", 3):
		address, err := route(args[1], args[2])
		if err != nil {
			return err
		}
		return sendTrees(address, args[2], args[3])
	case is("trees", 3):
		return sendTrees(args[1], args[2], args[3])
	}
	return fmt.Errorf("unknown command %q", args)
}

func sendTrees(address, domain, countText string) error {
	count, err := strconv.Atoi(countText)
	if err != nil {
		return err
	}
	conn, err := net.DialTimeout("tcp", address, timeout)
	if err != nil {
		return err
	}
	for i := range count {
		root := cat.Transaction{Type: "URL", Name: "/checkout", Status: cat.Success, Duration: 5 * time.Millisecond}
		if i%10 == 0 {
			root.Status = "timeout"
		}
		if _, err := conn.Write(cat.Tree{Domain: domain, Index: i, At: time.Now(), Root: root}.Frame()); err != nil {
			return err
		}
	}
	return conn.Close()
}

// route asks the router where to send, as CAT's clients do. The answer must be the
// Service's own IP, since a pod's would not survive the pod.
func route(ip, domain string) (string, error) {
	client := http.Client{Timeout: timeout}
	response, err := client.Get("http://" + net.JoinHostPort(ip, "8080") + "/cat/s/router?op=json&domain=" + url.QueryEscape(domain))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var answer struct{ KVs struct{ Routers string } }
	if err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&answer); err != nil {
		return "", fmt.Errorf("reading the router's answer: %w", err)
	}
	address, _, _ := strings.Cut(answer.KVs.Routers, ";")
	if address != net.JoinHostPort(ip, "2280") {
		return "", fmt.Errorf("the router answered %q, which is not the Service at %s", answer.KVs.Routers, ip)
	}
	return address, nil
}

func call(method, url string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, body)
	}
	fmt.Println(strings.ReplaceAll(string(body), "\n", ""))
	return err
}

// inputEnds returns a context that ends with standard input.
func inputEnds() context.Context {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // an error is an end too
		stop()
	}()
	return ctx
}

// watch ends with an answer that was asked for after its input had ended.
func watch(url string) error {
	for ctx := inputEnds(); ; time.Sleep(50 * time.Millisecond) {
		last := ctx.Err() != nil
		if err := call(http.MethodGet, url); err != nil || last {
			return err
		}
	}
}
