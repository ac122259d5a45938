package cat_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/protocol/cat"
)

// readAsC takes 2,047 bytes, ignores the headers, and wants JSON of strings.
func readAsC(t *testing.T, conn io.Reader) map[string]string {
	raw, err := io.ReadAll(conn)
	require.NoError(t, err)
	_, body, _ := bytes.Cut(raw[:min(len(raw), 2047)], []byte("\r\n\r\n"))
	var answer struct{ KVs map[string]string }
	require.NoError(t, json.Unmarshal(body, &answer), "%s", raw)
	return answer.KVs
}

func readBody(t *testing.T, conn io.Reader) []byte {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusOK, response.StatusCode)
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return body
}

func readXML(t *testing.T, conn io.Reader) map[string]string {
	var answer struct {
		XMLName    xml.Name `xml:"property-config"`
		Properties []struct {
			ID    string `xml:"id,attr"`
			Value string `xml:"value,attr"`
		} `xml:"property"`
	}
	require.NoError(t, xml.Unmarshal(readBody(t, conn), &answer))
	settings := map[string]string{}
	for _, p := range answer.Properties {
		settings[p.ID] = p.Value
	}
	return settings
}

// readAsJava4 drops the braces, and splits at commas and the first equals sign.
func readAsJava4(t *testing.T, conn io.Reader) map[string]string {
	settings := map[string]string{}
	for pair := range strings.SplitSeq(strings.Trim(string(readBody(t, conn)), "{}"), ",") {
		key, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		settings[key] = value
	}
	return settings
}

func recordedRequest(t testing.TB, client string) []byte {
	request, err := os.ReadFile("testdata/router/" + client + ".http")
	require.NoError(t, err)
	return request
}

func TestEachClientCanReadItsRoute(t *testing.T) {
	s := startServer(t, noon, "")
	keepAll := map[string]string{"sample": "1.0", "block": "false"}
	for client, test := range map[string]struct {
		read func(*testing.T, io.Reader) map[string]string
		want map[string]string
	}{
		"c":      {readAsC, keepAll},
		"gocgo":  {readAsC, keepAll},
		"python": {readAsC, keepAll},
		"gov2":   {readXML, keepAll},
		"java30": {readXML, map[string]string{
			"sample": "1.0", "block": "false", "multiInstances": "false",
			"startTransactionTypes": "Cache.;Squirrel.", "matchTransactionTypes": "SQL",
		}},
		"java40": {readAsJava4, map[string]string{"blocked": "false"}},
	} {
		t.Run(client, func(t *testing.T) {
			conn := dial(t, s.httpAddr)
			_, err := conn.Write(recordedRequest(t, client))
			require.NoError(t, err)
			settings := test.read(t, conn)
			require.Equal(t, s.catAddr.String()+";", settings["routers"])
			require.Subset(t, settings, test.want)
		})
	}
}

func TestCHostNamesNeedNoEscaping(t *testing.T) {
	s := startServer(t, noon, "cat.example")
	conn := dial(t, s.httpAddr)
	_, err := conn.Write(bytes.Replace(recordedRequest(t, "python"), []byte("job-01"), []byte("李 的 100% Mac;"), 1))
	require.NoError(t, err)
	require.Equal(t, s.catAddr.String()+";", readAsC(t, conn)["routers"])
}

func TestRouterChoosesAHostThatTheClientCanUse(t *testing.T) {
	const java, c = 1, 0 // the minor version of HTTP
	for _, test := range []struct {
		advertise, dialled, local string
		client                    int
		want                      string
	}{
		{"", "192.0.2.1:80", "192.0.2.99", java, "192.0.2.1"},
		{"", "192.0.2.1", "192.0.2.99", c, "192.0.2.1"},
		{"", "apm.svc:8080", "192.0.2.99", java, "apm.svc"},
		{"", "apm.svc", "192.0.2.99", c, "192.0.2.99"},
		{"", "127.0.0.1:8080", "127.0.2.1", java, "127.0.2.1"},
		{"", "localhost:8080", "::1", java, "localhost"},
		{"", `a"b,c;`, "192.0.2.99", java, "192.0.2.99"},
		{"192.0.2.7", "192.0.2.1", "192.0.2.99", c, "192.0.2.7"},
		{"cat.example", "192.0.2.1", "192.0.2.99", java, "cat.example"},
		{"cat.example", "192.0.2.1", "192.0.2.99", c, "192.0.2.1"},
		{"", "[2001:db8::1]:8080", "2001:db8::1", java, ""},
	} {
		t.Run(fmt.Sprint(test), func(t *testing.T) {
			ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(test.local)})
			request := httptest.NewRequestWithContext(ctx, http.MethodGet, "/cat/s/router?domain=shop", nil)
			request.Host, request.ProtoMinor = test.dialled, test.client
			answer := httptest.NewRecorder()
			cat.NewRouter(cat.RouterOptions{Advertise: test.advertise, CATPort: 2280}).ServeHTTP(answer, request)
			if test.want == "" {
				require.Equal(t, http.StatusServiceUnavailable, answer.Code)
				require.Contains(t, answer.Body.String(), "--advertise")
				return
			}
			require.Equal(t, test.want+":2280;", answer.Body.String())
		})
	}
}

func TestLaunchGivesAClientFile(t *testing.T) {
	answer := httptest.NewRecorder()
	cat.NewRouter(cat.RouterOptions{Advertise: "192.0.2.7", CATPort: 2281, HTTPPort: 8081}).
		ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/cat/s/launch?ip=192.0.2.11", nil))
	type entry struct {
		IP       string `xml:"ip,attr"`
		Port     int    `xml:"port,attr"`
		HTTPPort int    `xml:"http-port,attr"`
	}
	var file struct {
		Servers []entry `xml:"servers>server"`
	}
	require.NoError(t, xml.Unmarshal(answer.Body.Bytes(), &file))
	require.Equal(t, []entry{{"192.0.2.7", 2281, 8081}}, file.Servers)
}

// playback is a listener whose connection yields recorded bytes.
type playback struct {
	net.Listener
	sent io.Reader
}

func (p playback) Accept() (net.Conn, error) { return playbackConn{sent: p.sent}, nil }

type playbackConn struct {
	net.Conn
	sent io.Reader
}

func (c playbackConn) Read(p []byte) (int, error) { return c.sent.Read(p) }

func FuzzRepairRequests(f *testing.F) {
	for _, client := range []string{"c", "python", "java30"} {
		f.Add(recordedRequest(f, client))
	}
	f.Add(bytes.Repeat([]byte("no line ends "), 1000))
	f.Fuzz(func(t *testing.T, sent []byte) {
		repair := func(r io.Reader) string {
			conn, err := cat.RepairRequests(playback{sent: r}).Accept()
			require.NoError(t, err)
			repaired, err := io.ReadAll(conn)
			require.NoError(t, err)
			return string(repaired)
		}
		repaired := repair(bytes.NewReader(sent))
		require.Equal(t, repaired, repair(iotest.OneByteReader(bytes.NewReader(sent))))
		if !bytes.Contains(sent, []byte(" HTTP/1.0\r\n")) {
			require.Equal(t, string(sent), repaired)
		}
	})
}
