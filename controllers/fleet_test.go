package controllers

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/millrace/millrace/api/v1alpha1"
)

var (
	fleetSize          = flag.Int("groups", 200, "BrokerGroups in BenchmarkFleet, up to 250")
	fleetNamespaces    = flag.Int("namespaces", 20, "namespaces that they are spread over")
	operatorKubeconfig []byte
)

// fleetOperator, the path of a kubeconfig, makes the test binary an operator, so that its memory can be measured alone.
const fleetOperator = "MILLRACE_FLEET_OPERATOR"

// runFleetOperator has fake servers at 10.2.GROUP.ORDINAL+1. Group 0 never answers.
func runFleetOperator(kubeconfig string) error {
	for i := range 250 {
		f := &fakeGroup{name: fmt.Sprint("g", i), state: "active", hang: i == 0}
		for ordinal := range 3 {
			pod := fmt.Sprint(f.name, "-broker-", ordinal)
			f.start(pod)
			fakePods.Store(hostPort(fleetIP(i, ordinal), defaultPorts.Peer), fakePod{f, pod})
		}
	}
	Economize()
	log.SetLogger(logr.Discard())
	cluster, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	cluster.QPS = -1 // as controller-runtime loads it
	mgr, err := NewManager(cluster, manager.Options{Metrics: metrics.Options{BindAddress: "0"}}, testOptions)
	if err != nil {
		return err
	}
	return mgr.Start(context.Background())
}

func fleetIP(group, ordinal int) string { return fmt.Sprintf("10.2.%d.%d", group, ordinal+1) }

// BenchmarkFleet fails unless every group of three but the silent one gets Ready, in 128 MiB.
func BenchmarkFleet(b *testing.B) {
	require.NotNil(b, kube, noAssets)
	ctx, kubeconfig := b.Context(), filepath.Join(b.TempDir(), "kubeconfig")
	require.NoError(b, os.WriteFile(kubeconfig, operatorKubeconfig, 0o600))
	operator := exec.CommandContext(ctx, os.Args[0]) //nolint:gosec // It is this test.
	operator.Env, operator.Stderr = append(os.Environ(), fleetOperator+"="+kubeconfig), os.Stderr
	require.NoError(b, operator.Start())

	for i := range *fleetNamespaces {
		require.NoError(b, kube.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("fleet-", i)}}))
	}
	var starting errgroup.Group
	starting.SetLimit(16)
	for i := range *fleetSize {
		starting.Go(func() error { return startFleetGroup(ctx, i) })
	}
	require.NoError(b, starting.Wait())
	require.Eventually(b, func() bool {
		var list v1alpha1.BrokerGroupList
		ready := 0
		_ = kube.List(ctx, &list) // tried again
		for _, g := range list.Items {
			if meta.IsStatusConditionTrue(g.Status.Conditions, v1alpha1.ConditionReady) {
				ready++
			}
		}
		return ready == *fleetSize-1
	}, patience, time.Second)
	time.Sleep(2 * pollWhileReady)

	require.NoError(b, operator.Process.Kill())
	_ = operator.Wait() // it was killed
	peak := float64(operator.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	if runtime.GOOS == "darwin" {
		peak /= 1024
	}
	b.ReportMetric(peak, "peak-MiB")
	require.Less(b, peak, 128.0)
}

func startFleetGroup(ctx context.Context, i int) error {
	g := &v1alpha1.BrokerGroup{ObjectMeta: metav1.ObjectMeta{Namespace: fmt.Sprint("fleet-", i%*fleetNamespaces), Name: fmt.Sprint("g", i)}}
	g.Spec.Cluster = fmt.Sprint("c", i)
	if err := kube.Create(ctx, g); err != nil {
		return err
	}
	var set appsv1.StatefulSet
	err := wait.PollUntilContextTimeout(ctx, time.Second, patience, false, func(ctx context.Context) (bool, error) {
		return kube.Get(ctx, client.ObjectKey{Namespace: g.Namespace, Name: g.Name + "-broker"}, &set) == nil, nil
	})
	if err != nil {
		return err
	}
	set.Status.ObservedGeneration, set.Status.UpdateRevision = set.Generation, "1"
	err = kube.Status().Update(ctx, &set)
	for ordinal := 0; ordinal < 3 && err == nil; ordinal++ {
		pod := podOf(&set, ordinal)
		claim := set.Spec.VolumeClaimTemplates[0].DeepCopy()
		claim.Namespace, claim.Name = pod.Namespace, claim.Name+"-"+pod.Name
		if err = kube.Create(ctx, claim); err != nil {
			return err
		}
		claim.Status.Phase = corev1.ClaimBound
		if err = errors.Join(kube.Status().Update(ctx, claim), kube.Create(ctx, pod)); err == nil {
			pod.Status.Phase, pod.Status.Conditions = podReady.Phase, slices.Clone(podReady.Conditions)
			pod.Status.PodIP, pod.ResourceVersion = fleetIP(i, ordinal), ""
			err = kube.Status().Update(ctx, pod)
		}
	}
	return err
}
