// Package catapps builds one small shop on each of CAT's clients that a registry serves.
package catapps

import (
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/millrace/millrace/test/internal/maven"
	"github.com/millrace/millrace/test/internal/process"
)

var (
	//go:embed Shop.java
	javaSources embed.FS
	//go:embed shop.py
	pythonSource string
)

// Java builds in dir, and returns the command for a shop that reports to host.
func Java(dir, host string) (*exec.Cmd, error) {
	classpath, err := maven.Build(filepath.Join(dir, "classes"), javaSources, maven.Artifact{Group: "com.dianping.cat", Name: "cat-client", Version: "3.1.0"})
	return exec.Command("java", "-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-DCAT_HOME="+dir, "-cp", classpath, "Shop", host), err
}

// InstallPython puts the SDK in dir, with a client.xml that names host.
func InstallPython(dir, host string) error {
	home := filepath.Join(dir, "data", "appdatas", "cat")
	if err := os.MkdirAll(home, 0o700); err != nil {
		return err
	}
	config := fmt.Appendf(nil, `<config mode="client"><servers><server ip="%s" port="2280" http-port="8080"/></servers></config>`, host)
	if err := os.WriteFile(filepath.Join(home, "client.xml"), config, 0o600); err != nil {
		return err
	}
	return process.Run(exec.Command("python3", "-m", "pip", "install", "--quiet", "--target", filepath.Join(dir, "packages"), "cat-sdk==3.1.2"))
}

// Python returns the command for a shop that was installed in dir. It needs root.
func Python(dir string) *exec.Cmd {
	cmd := exec.Command("python3", "-c", pythonSource, dir)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+filepath.Join(dir, "packages"), "PYTHONUTF8=1")
	return cmd
}
