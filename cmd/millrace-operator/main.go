// Command millrace-operator runs Millrace servers on Kubernetes.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/millrace/millrace/cmd/internal/build"
	"github.com/millrace/millrace/controllers"
)

var version string // set by the linker

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "millrace-operator:", err)
		os.Exit(1)
	}
}

func run() error {
	var (
		settings = controllers.Options{Dial: controllers.DialPeers}
		image    = &settings.Image
		level    slog.Level
		options  = manager.Options{LeaderElectionID: "millrace-operator", LeaderElectionReleaseOnCancel: true}
	)
	flag.StringVar(&image.Name, "image", "", "the image that pods run, unless their spec names another (required)")
	flag.StringVar((*string)(&image.PullPolicy), "image-pull-policy", "IfNotPresent", "the pull policy of those pods")
	flag.Func("image-pull-secret", "the `name` of a pull secret in each pod's namespace (repeatable)", func(name string) error {
		image.PullSecrets = append(image.PullSecrets, corev1.LocalObjectReference{Name: name})
		return nil
	})
	flag.StringVar(&settings.WatchNamespace, "watch-namespace", "", "serve only this namespace (default: all)")
	flag.StringVar(&settings.OwnNamespace, "own-namespace", "", "the namespace of the operator's pods, which NetworkPolicies let in (default: any)")
	flag.BoolVar(&options.LeaderElection, "leader-elect", false, "act only while holding a Lease in the operator's namespace")
	flag.StringVar(&options.Metrics.BindAddress, "metrics-address", "127.0.0.1:9090", "where to serve /metrics")
	flag.StringVar(&options.HealthProbeBindAddress, "probe-address", "127.0.0.1:9091", "where to serve /healthz and /readyz")
	flag.TextVar(&level, "log-level", slog.LevelInfo, "debug, info or error")
	printVersion := flag.Bool("version", false, "print the version and exit")
	flag.Parse()
	if *printVersion {
		fmt.Println("millrace-operator", build.Version(version))
		return nil
	}
	if image.Name == "" {
		return errors.New("--image is required: name the Millrace image that pods should run")
	}

	logger := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	log.SetLogger(logger)
	klog.SetLogger(logger)

	controllers.Economize()
	cluster, err := config.GetConfig()
	if err != nil {
		return fmt.Errorf("finding the cluster: %w", err)
	}
	mgr, err := controllers.NewManager(cluster, options, settings)
	if err != nil {
		return fmt.Errorf("starting the controllers: %w", err)
	}
	if err := errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	logger.Info("starting", "version", build.Version(version), "image", image.Name)
	return mgr.Start(signals.SetupSignalHandler())
}
