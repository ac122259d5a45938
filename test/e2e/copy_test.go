package e2e

import (
	"fmt"

	"github.com/stretchr/testify/require"
)

// These groups form a cluster of their own, beside the samples'.
const copyGroup, secondCopyGroup = "brokergroup/copy-a", "brokergroup/copy-b"

// restore backs the first group up into a claim, as the manual says to, and starts a group of three from that.
func (s story) restore() {
	wanted, file := s.orders.confirmedSoFar(), s.id+".tar.zst"
	s.kubectl("delete", "pod/backup", copyGroup, secondCopyGroup, "--ignore-not-found")
	s.kubectl("delete", "pvc", "--selector=app.kubernetes.io/instance in (copy-a, copy-b)")
	s.apply(`{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "backups"},
		"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}`)
	s.runPod("backup", s.image, `"volumeMounts": [{"name": "backups", "mountPath": "/backup"}], "env": [
			{"name": "MILLRACE_KEY", "valueFrom": {"secretKeyRef": {"name": "millrace-admin", "key": "key"}}},
			{"name": "MILLRACE_SECRET", "valueFrom": {"secretKeyRef": {"name": "millrace-admin", "key": "secret"}}}],`,
		`"volumes": [{"name": "backups", "persistentVolumeClaim": {"claimName": "backups"}}],`,
		"backup", "/backup/"+file, "--server", "orders-a-broker")
	s.wait("jsonpath={.status.phase}=Succeeded", "pod/backup")

	s.applyGroup(copyGroup, fmt.Sprintf(`"cluster": "copy", "restoreFrom": {"claimName": "backups", "files": [%q]}`, file))
	require.Empty(s.t, s.field("pod/copy-a-broker-0", ".spec.initContainers"), "a lost claim is not restored again")

	// A smaller object finds the data, for which it needs every kept claim.
	s.kubectl("delete", copyGroup, "--cascade=foreground")
	require.Empty(s.t, s.kubectl("get", "statefulsets,services,pods", "--selector=app.kubernetes.io/instance=copy-a", "--output=name"))
	s.applyGroup(copyGroup, `"cluster": "copy", "replicas": 1`)
	// The Go consumer asks for its route only once at its start, so it must not meet a pod that is leaving.
	s.wait("delete", "pod/copy-a-broker-1", "pod/copy-a-broker-2")
	s.awaitServices(copyGroup)
	s.reread(s.orders, copyGroup, wanted)
}

func (s story) deleteGroup() {
	for _, group := range []string{copyGroup, secondCopyGroup} {
		s.applyGroup(group, `"cluster": "copy", "replicas": 1`)
	}
	s.awaitServices(copyGroup, secondCopyGroup)
	shared := s.produce(copyGroup, "shared-"+s.id)
	s.awaitBothGroups(shared)
	shared.stop()

	// A foreground deletion is the hard kind: it takes the pods away before they can drain.
	s.kubectl("delete", secondCopyGroup, "--cascade=foreground", "--wait=false")
	s.wait(reasonOf("Drained", "MessagesLeft"), secondCopyGroup)
	require.Contains(s.t, s.messageOf(secondCopyGroup, "Drained"), "topic "+shared.topic)
	s.awaitServices(secondCopyGroup)
	shared.account(s.consume(shared, "billing")())
	s.wait("delete", secondCopyGroup)
	require.NotContains(s.t, s.must(s.exec("copy-a-broker-0", "", "millrace", "cluster", "--peer-certs", "/etc/millrace-peer")), "copy-b")
	s.kubectl("delete", copyGroup)
}
