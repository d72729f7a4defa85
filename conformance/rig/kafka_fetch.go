package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

// KafkaVersion is the release of Apache Kafka that tests run.
const KafkaVersion = "4.3.1"

// javaVersion is the oldest JDK that Kafka is tested on. It is part of the names of
// the cached runtime and image, so that raising it rebuilds them.
const javaVersion = "25"

const kafkaPOM = `<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.backstop</groupId><artifactId>kafka-rig</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>` + KafkaVersion + `</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>`

// The paths in Apache's own image, which the built one copies.
const (
	imageJava = "/opt/java/openjdk"
	imageLibs = "/opt/kafka/libs"
)

var kafkaImage = Image{Official: "apache/kafka:" + KafkaVersion, Name: "backstop-test/kafka:" + KafkaVersion + "-java" + javaVersion, Files: listKafkaImageFiles}

func runTool(ctx context.Context, dir, name string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s (Kafka needs Maven 3.10 and JDK %s or later): %w: %s", name, javaVersion, err, output)
	}
	return output, nil
}

// fetchKafkaLibraries returns a directory with the JAR files of the broker and its dependencies.
func fetchKafkaLibraries(ctx context.Context) (string, error) {
	dir, err := Cached("kafka-"+KafkaVersion, func(dir string) error {
		printStatus("fetching Apache Kafka %s with Maven", KafkaVersion)
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), []byte(kafkaPOM), 0o600); err != nil {
			return err
		}
		_, err := runTool(ctx, dir, "mvn", "-B", "-q", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
			"-DincludeScope=runtime", "-DoutputDirectory=libs")
		return err
	})
	return filepath.Join(dir, "libs"), err
}

// buildJavaRuntime returns a Java runtime that is small enough for an image.
func buildJavaRuntime(ctx context.Context) (string, error) {
	dir, err := Cached("kafka-java-"+javaVersion, func(dir string) error {
		_, err := runTool(ctx, dir, "jlink", "--output", "java", "--no-header-files", "--no-man-pages", "--add-modules",
			"java.base,java.desktop,java.logging,java.management,java.naming,java.security.jgss,java.security.sasl,java.sql,java.xml,"+
				"jdk.management,jdk.security.auth,jdk.unsupported")
		if err == nil { // a class archive shortens every start
			_, err = runTool(ctx, dir, filepath.Join(dir, "java", "bin", "java"), "-Xshare:dump")
		}
		return err
	})
	return filepath.Join(dir, "java"), err
}

var sharedLibrary = regexp.MustCompile(`\s(/(?:usr/)?lib\S+) \(0x`)

func listKafkaImageFiles(ctx context.Context) (map[string]string, error) {
	libs, err := fetchKafkaLibraries(ctx)
	if err != nil {
		return nil, err
	}
	java, err := buildJavaRuntime(ctx)
	if err != nil {
		return nil, err
	}
	lddOutput, err := runTool(ctx, java, "ldd", "bin/java", "lib/server/libjvm.so", "lib/libzip.so")
	if err != nil {
		return nil, err
	}
	files := map[string]string{imageJava: java, imageLibs: libs}
	for _, match := range sharedLibrary.FindAllStringSubmatch(string(lddOutput), -1) {
		files[match[1]] = match[1]
		// The native compression codecs that Kafka unpacks load these by name.
		for _, name := range []string{"libpthread.so.0", "libdl.so.2", "librt.so.1"} {
			if path := filepath.Join(filepath.Dir(match[1]), name); fileExists(path) {
				files[path] = path
			}
		}
	}
	return files, nil
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
