// Package maven builds small Java programs against artifacts from Maven.
package maven

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/millrace/millrace/test/internal/process"
)

const (
	classpathGoal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
	pom           = `<project><modelVersion>4.0.0</modelVersion>
<groupId>dev.millrace</groupId><artifactId>test</artifactId><version>0</version>
<dependencies>%s</dependencies></project>`
	dependency = `<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>`
)

// Artifact names a library.
type Artifact struct{ Group, Name, Version string }

// Installed reports whether Maven and a JDK are on the PATH.
func Installed() error {
	for _, tool := range []string{"mvn", "javac", "java"} {
		if _, err := exec.LookPath(tool); err != nil {
			return err
		}
	}
	return nil
}

// Build copies sources into dir, a new directory, and compiles the .java files at
// their top. It returns a class path of dir and the artifacts.
func Build(dir string, sources fs.FS, artifacts ...Artifact) (string, error) {
	if err := os.CopyFS(dir, sources); err != nil {
		return "", err
	}
	libraries, err := Resolve(dir, artifacts...)
	if err != nil {
		return "", err
	}
	files, err := fs.Glob(sources, "*.java")
	if err != nil {
		return "", err
	}
	javac := exec.Command("javac", append([]string{"-proc:none", "-d", ".", "-cp", libraries}, files...)...)
	javac.Dir = dir
	return dir + string(os.PathListSeparator) + libraries, process.Run(javac)
}

// Resolve fetches the artifacts and returns their class path. Its working files go in dir.
func Resolve(dir string, artifacts ...Artifact) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	var dependencies strings.Builder
	for _, artifact := range artifacts {
		fmt.Fprintf(&dependencies, dependency, artifact.Group, artifact.Name, artifact.Version)
	}
	if err := os.WriteFile(filepath.Join(dir, "pom.xml"), fmt.Appendf(nil, pom, &dependencies), 0o600); err != nil {
		return "", err
	}
	mvn := exec.Command("mvn", "--batch-mode", "--quiet", classpathGoal, "-Dmdep.outputFile=classpath")
	mvn.Dir = dir
	if err := process.Run(mvn); err != nil {
		return "", err
	}
	classpath, err := os.ReadFile(filepath.Join(dir, "classpath"))
	return string(classpath), err
}
