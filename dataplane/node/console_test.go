package node_test

import (
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/dataplane/client/clienttest"
	"github.com/millrace/millrace/dataplane/config"
)

// visitor has a session or else gives its key, which is also its secret, with each request.
type visitor struct {
	t       *testing.T
	server  *clienttest.Server
	key     string
	session []*http.Cookie
}

func (v *visitor) try(line, body string) (code int, page string) {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(v.t.Context(), method, "http://"+v.server.HTTP+path, strings.NewReader(body))
	require.NoError(v.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if v.session != nil {
		request.AddCookie(v.session[0])
	} else if v.key != "" {
		request.SetBasicAuth(v.key, v.key)
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	require.NoError(v.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(v.t, err)
	if path == "/sign-in" {
		v.session = response.Cookies()
	}
	return response.StatusCode, string(answer)
}

func (v *visitor) gets(code int, line, body string) string {
	v.t.Helper()
	got, page := v.try(line, body)
	require.Equal(v.t, code, got, "%s: %s", line, page)
	return page
}

func TestAFollowerShowsAndChangesOnlyWhatItsUserMay(t *testing.T) {
	files, shop := newPeerTLS(t), config.Scope{Topics: []string{"shop*"}, Groups: []string{"shop*"}}
	group := clienttest.StartGroup(t, 3, func(c *config.Config) {
		c.Listen, c.PeerTLS, c.Access.Users = "0.0.0.0", files, []config.User{
			{Key: "the-root", Secret: "the-root", Administrator: true}, {Key: "the-keeper", Secret: "the-keeper", Administer: shop},
			{Key: "the-member", Secret: "the-member", Send: shop.Topics, Consume: shop}, {Key: "the-reader", Secret: "the-reader", Reports: []string{"*"}},
		}
	})
	leader := leaderOf(t, group)
	followers := slices.Delete(slices.Clone(group), leader, leader+1)
	root := &visitor{t: t, server: followers[0], key: "the-root"}
	for _, name := range []string{"shop", "bank"} {
		root.gets(200, "POST /api/v1/topics/"+name+"/send?key=k", "of "+name)
		root.gets(200, "POST /api/v1/topics/"+name+"/send?delay=1h", "of "+name)
		root.gets(200, "POST /api/v1/topics/"+name+"/pull?group="+name, "")
		root.gets(200, "POST /api/v1/groups/"+name+"/resume", "")
	}
	// Each signs in at one follower, and goes on at the other.
	signedIn := func(key string) *visitor {
		v := &visitor{t: t, server: followers[0]}
		v.gets(303, "POST /sign-in", url.Values{"key": {key}, "secret": {key}}.Encode())
		v.server = followers[1]
		return v
	}
	member, keeper, reader, stranger := signedIn("the-member"), signedIn("the-keeper"), signedIn("the-reader"), &visitor{t: t, server: followers[1]}

	for page, v := range map[string]*visitor{"/topics": member, "/groups": member, "/delays": member, "/messages?key=k": member, "/changes": keeper} {
		require.Contains(t, root.gets(200, "GET "+page, ""), "bank", page)
		shown := v.gets(200, "GET "+page, "")
		require.Contains(t, shown, "shop", page)
		require.NotContains(t, shown, "bank", page)
		reader.gets(403, "GET "+page, "")
		stranger.gets(303, "GET "+page, "")
	}
	for page := range strings.FieldsSeq("/topic?name=bank /group?name=bank /messages?topic=bank /dead-letters?group=bank /group/pause?group=shop") {
		member.gets(403, "GET "+page, "")
	}
	for change := range strings.FieldsSeq("/group/pause /group/resume /group/reset?to=latest /dead-letters/resend?all=1 /dead-letters/purge?all=1 /group/delete") {
		member.gets(403, "POST "+change, "group=shop")
		keeper.gets(403, "POST "+change, "group=bank")
		keeper.gets(303, "POST "+change, "group=shop")
	}
	require.Contains(t, root.gets(200, "GET /api/v1/changes?search=the-keeper", ""), `"total":6`)
	byKey := &visitor{t: t, server: followers[1], key: "the-member"}
	byKey.gets(200, "POST /api/v1/topics/shop/send", "x")
	for line := range strings.SplitSeq("POST /api/v1/topics/bank/send;POST /api/v1/topics/bank/pull?group=shop;DELETE /api/v1/topics/shop;GET /api/v1/backup", ";") {
		byKey.gets(403, line, "")
	}

	member.gets(303, "POST /sign-out", "")
	for _, member.server = range group {
		member.gets(303, "GET /topics", "")
	}
	keeper.gets(200, "GET /topics", "")
}
