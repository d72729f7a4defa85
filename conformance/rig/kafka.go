package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/sync/errgroup"
)

// KafkaOptions describes a Kafka cluster in KRaft mode. The zero value is one
// node on a free port.
type KafkaOptions struct {
	Nodes int
	// Address fixes the first node's address.
	Address string
	// Advertise, if set, returns the loopback address by which clients reach the
	// node that listens on address, such as a proxy's. Nodes reach each other directly.
	Advertise func(address string) (string, error)
	// Secure adds the listeners in Kafka.Security. It is for one node.
	Secure bool
	// Config is added to each node's properties, and overrides the defaults.
	Config string
	// Optimize enables the JVM's C2 compiler, as in production. Its warm-up costs
	// about a minute of CPU time, so it is for benchmarks and not for tests.
	Optimize bool
	// Volatile stores the data in /dev/shm if that has 8 GiB free. Kafka calls fsync
	// twice to create a partition, which on a disk dominates test time.
	Volatile bool
	Detached bool
}

// Kafka is a running cluster. Each node is broker and controller.
type Kafka struct {
	// Brokers lists every node's advertised address, separated by commas.
	Brokers  string
	Nodes    []*Server
	Security *KafkaSecurity
}

// kafkaConfig makes a node start fast and idle cheaply.
const kafkaConfig = `process.roles=broker,controller
controller.listener.names=CONTROLLER
inter.broker.listener.name=INTERNAL
log.dirs=data
auto.create.topics.enable=false
num.network.threads=1
num.io.threads=2
background.threads=2
group.coordinator.threads=1
group.coordinator.append.linger.ms=0
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
offsets.topic.num.partitions=1
transaction.state.log.num.partitions=1
log.index.size.max.bytes=262144
log.cleaner.dedupe.buffer.size=16777216
replica.high.watermark.checkpoint.interval.ms=30000
broker.heartbeat.interval.ms=500
`

// StartKafka returns once topics, groups and producers work.
func StartKafka(ctx context.Context, o KafkaOptions) (_ *Kafka, err error) {
	count := max(o.Nodes, 1)
	addresses := make([]string, 3*count) // for clients, then for nodes, then for controllers
	addresses[0] = o.Address
	for i := range addresses {
		if addresses[i] == "" {
			if addresses[i], err = FreeAddress(); err != nil {
				return nil, err
			}
		}
	}
	advertised, voters := make([]string, count), make([]string, count)
	for i := range count {
		advertised[i], voters[i] = addresses[i], fmt.Sprintf("%d@%s", i, addresses[2*count+i])
		if o.Advertise != nil {
			if advertised[i], err = o.Advertise(addresses[i]); err != nil {
				return nil, err
			}
		}
		if err := CheckLoopback(advertised[i]); err != nil {
			return nil, err
		}
	}
	k := &Kafka{Brokers: strings.Join(advertised, ","), Nodes: make([]*Server, count)}
	var secure secureListeners
	if o.Secure {
		if k.Security, secure, err = newKafkaSecurity(); err != nil {
			return nil, err
		}
	}
	var nodes errgroup.Group // no node is ready before most have started
	for i := range count {
		shared := fmt.Sprintf("INTERNAL://%s%s", addresses[count+i], secure.addresses)
		config := kafkaConfig + fmt.Sprintf(`node.id=%d
controller.quorum.voters=%s
listeners=CLIENT://%s,CONTROLLER://%s,%s
advertised.listeners=CLIENT://%s,%[5]s
listener.security.protocol.map=CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT%[7]s
offsets.topic.replication.factor=%d
transaction.state.log.replication.factor=%[8]d
transaction.state.log.min.isr=%d
`, i, strings.Join(voters, ","), addresses[i], addresses[2*count+i], shared, advertised[i], secure.protocols, min(count, 3), min(count, 2))
		nodes.Go(func() (err error) {
			k.Nodes[i], err = startKafkaNode(ctx, o, i, addresses[i], config+secure.config+o.Config)
			return err
		})
	}
	if err = nodes.Wait(); err == nil {
		err = k.WaitReady(ctx)
	}
	if err == nil && o.Secure {
		err = k.addUser(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, k.Close())
	}
	return k, nil
}

func createKafkaDirectory(volatile bool) (string, error) {
	const memory, prefix = "/dev/shm", "backstop-kafka-"
	var fs syscall.Statfs_t
	if !volatile || syscall.Statfs(memory, &fs) != nil || fs.Bavail*uint64(fs.Bsize) < 8<<30 {
		return os.MkdirTemp("", prefix)
	}
	// Directories of killed tests would otherwise hold memory until the next boot.
	candidates, _ := filepath.Glob(filepath.Join(memory, prefix+"*"))
	for _, dir := range candidates {
		var owner int
		if _, err := fmt.Sscanf(filepath.Base(dir), prefix+"%d-", &owner); err == nil && errors.Is(syscall.Kill(owner, 0), syscall.ESRCH) {
			_ = os.RemoveAll(dir)
		}
	}
	return os.MkdirTemp(memory, fmt.Sprint(prefix, os.Getpid(), "-"))
}

func startKafkaNode(ctx context.Context, o KafkaOptions, id int, address, config string) (*Server, error) {
	dir, err := createKafkaDirectory(o.Volatile && !o.Detached)
	if err != nil {
		return nil, err
	}
	properties := filepath.Join(dir, "server.properties")
	// Writing meta.properties replaces the kafka-storage format command, and saves a
	// JVM start.
	meta := fmt.Sprintf("version=1\ncluster.id=YmFja3N0b3AtdGVzdC1yaQ\nnode.id=%d\n", id)
	if err := errors.Join(
		os.Mkdir(filepath.Join(dir, "data"), 0o700),
		os.WriteFile(filepath.Join(dir, "data", "meta.properties"), []byte(meta), 0o600),
		os.WriteFile(properties, []byte(config), 0o600),
	); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	args := []string{"-Xms256m", "-Xmx1g", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"}
	if !o.Optimize {
		args = append(args, "-XX:TieredStopAtLevel=1")
	}
	return Run(ctx, Spec{
		Name: "Kafka", Dir: dir, Addresses: []string{address}, Detached: o.Detached,
		Args: append(args, "kafka.Kafka", properties),
		Command: func(ctx context.Context) ([]string, error) {
			libs, err := fetchKafkaLibraries(ctx)
			return []string{"java", "-cp", filepath.Join(libs, "*")}, err
		},
		ContainerCommand: []string{imageJava + "/bin/java", "-cp", imageLibs + "/*"},
		Image:            kafkaImage,
	})
}

// KafkaConfig returns a client's configuration for tests.
func KafkaConfig() *sarama.Config {
	config := sarama.NewConfig()
	config.Version = sarama.V3_0_0_0
	config.Metadata.AllowAutoTopicCreation, config.Metadata.Full = false, false
	config.Producer.RequiredAcks, config.Producer.Return.Successes = sarama.WaitForAll, true
	return config
}

// Connect opens a client, which the caller closes.
func (k *Kafka) Connect(config *sarama.Config) (sarama.Client, error) {
	return sarama.NewClient(strings.Split(k.Brokers, ","), config)
}

// Admin calls do with an administrative client.
func (k *Kafka) Admin(do func(sarama.ClusterAdmin) error) error {
	config := KafkaConfig()
	config.Metadata.Full = true // without which sarama does not look for the controller
	admin, err := sarama.NewClusterAdmin(strings.Split(k.Brokers, ","), config)
	if err != nil {
		return err
	}
	return errors.Join(do(admin), admin.Close())
}

// WaitReady waits until every node is in the cluster and groups have a coordinator.
func (k *Kafka) WaitReady(ctx context.Context) error {
	var lastErr error
	err := waitUntil(ctx, func(context.Context) bool {
		lastErr = k.probe()
		return lastErr == nil
	})
	if err != nil {
		return fmt.Errorf("the Kafka cluster is not ready: %w\n%s", lastErr, k.Nodes[0].Logs())
	}
	return nil
}

func (k *Kafka) probe() error {
	config := KafkaConfig()
	config.Metadata.Full, config.Metadata.Retry.Max, config.Net.ReadTimeout = true, 0, 5*time.Second
	client, err := k.Connect(config)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	if n := len(client.Brokers()); n < len(k.Nodes) {
		return fmt.Errorf("%d of %d nodes have joined", n, len(k.Nodes))
	}
	// Client.Coordinator would sleep for two seconds while the offsets topic is created.
	found, err := client.LeastLoadedBroker().FindCoordinator(&sarama.FindCoordinatorRequest{Version: 2, CoordinatorKey: "rig"})
	if err == nil && found.Err != sarama.ErrNoError {
		return found.Err
	}
	return err
}

// Close kills every node and deletes its data.
func (k *Kafka) Close() (err error) {
	for _, node := range k.Nodes {
		if node != nil {
			err = errors.Join(err, node.Close())
		}
	}
	return err
}
