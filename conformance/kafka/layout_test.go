package kafka_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/conformance"
	"backstop.dev/conformance/rig"
)

func runKcat(t *testing.T, k *rig.Kafka, input string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "kcat", append([]string{"-q", "-b", k.Brokers}, args...)...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("kcat, which these tests need: %v: %s", err, &stderr)
	}
	return string(output)
}

// kcatRecord is a record as kcat prints it.
type kcatRecord struct {
	Partition    int32
	Key, Payload *string
	Headers      []string
}

func (r kcatRecord) getHeader(name string) string {
	for pair := range slices.Chunk(r.Headers, 2) {
		if pair[0] == name {
			return pair[1]
		}
	}
	return ""
}

func readTopic(t *testing.T, k *rig.Kafka, topic string) (records []kcatRecord) {
	for line := range strings.Lines(runKcat(t, k, "", "-C", "-e", "-J", "-t", topic)) {
		var r kcatRecord
		requireNoError(t, json.Unmarshal([]byte(line), &r))
		records = append(records, r)
	}
	return records
}

func TestKcatReadsTheBindingAndAgreesOnPartitions(t *testing.T) {
	t.Parallel()
	s := newDeployment(t, getSharedKafka(t), newChannel(7).With(fields{"retentionDuration": "PT2H"}))
	s.apply()
	keys := append(generateIDs("key-", 20), "é", "a b")
	for _, key := range keys {
		s.send(key, "data", "ce-partitionkey", strings.NewReplacer("é", "%C3%A9", " ", "%20").Replace(key))
	}
	s.send("bare", "")
	topic := getTopicName(s.topic)
	runKcat(t, s.kafka, strings.Join(keys, ":java\n")+":java\n", "-P", "-t", topic, "-K:", "-X", "topic.partitioner=murmur2_random")

	partitions := map[string][]int32{}
	for _, r := range readTopic(t, s.kafka, topic) {
		if r.Key == nil {
			if r.getHeader("ce_id") != "bare" || r.Payload != nil {
				t.Errorf("a record without a key: %+v", r)
			}
			continue
		}
		partitions[*r.Key] = append(partitions[*r.Key], r.Partition)
		if *r.Payload == "java" {
			continue
		}
		for name, expected := range map[string]string{"ce_specversion": "1.0", "ce_source": "test", "ce_partitionkey": *r.Key, "content-type": "text/plain"} {
			if got := r.getHeader(name); got != expected || *r.Payload != "data" {
				t.Errorf("%s is %q, expected %q, with the value %q", name, got, expected, *r.Payload)
			}
		}
	}
	for _, key := range keys {
		if p := partitions[key]; len(p) != 2 || p[0] != p[1] {
			t.Errorf("the key %q went to partitions %v", key, p)
		}
	}
	if d := listTopics(t, s.kafka, topic)[topic]; d.NumPartitions != 7 || d.ReplicationFactor != 1 || *d.ConfigEntries["retention.ms"] != "7200000" {
		t.Errorf("the topic is %+v", d)
	}
}

func TestRecordsFromKcatAreDelivered(t *testing.T) {
	t.Parallel()
	s := newDeployment(t, getSharedKafka(t), newChannel(1))
	sub := newReceiver(t, failOnce)
	s.apply(s.newSubscriber("sub", sub, nil))
	ids := []string{"none", "gzip", "snappy", "lz4", "zstd"}
	data := strings.Repeat("compress me ", 100)
	for _, codec := range ids {
		runKcat(t, s.kafka, data+"\n", "-P", "-t", getTopicName(s.topic), "-X", "compression.codec="+codec, "-k", "k", "-H", "content-type=text/plain",
			"-H", "ce_specversion=1.0", "-H", "ce_id="+codec, "-H", "ce_source=kcat", "-H", "ce_type=t", "-H", "ce_subject=é")
	}
	runKcat(t, s.kafka, `{"specversion":"1.0","id":"structured","source":"kcat","type":"t","data":{"n":1}}`+"\n",
		"-P", "-t", getTopicName(s.topic), "-H", "content-type=application/cloudevents+json")
	sub.requireExactly(2, append(ids, "structured")...)
	for offset, id := range append(ids, "structured") {
		got := sub.getRequests(id)[1]
		if id == "structured" {
			data = `{"n":1}`
		} else if got.header.Get("ce-subject") != "%C3%A9" || got.header.Get("ce-partitionkey") != "k" {
			t.Errorf("%s came with %v", id, got.header)
		}
		if got.data != data || got.header.Get("ce-knativekafkapartition") != "0" || got.header.Get("ce-knativekafkaoffset") != strconv.Itoa(offset) {
			t.Errorf("%s came as %.40q with %v", id, got.data, got.header)
		}
	}
}

func TestWaitingEventIsOneRecordInTheRetryTopic(t *testing.T) {
	t.Parallel()
	s := newDeployment(t, getSharedKafka(t), broker)
	failing, healthy := newReceiver(t, fail), newReceiver(t, accept)
	triggers := []conformance.Resource{s.newSubscriber("failing", failing, fields{"retry": 3, "backoffDelay": "PT1H", "backoffMax": "PT10M"})}
	for _, name := range generateIDs("healthy-", 20) {
		triggers = append(triggers, s.newSubscriber(name, healthy, nil))
	}
	s.apply(triggers...)
	s.sendAll("e")
	var records []kcatRecord
	waitUntil(t, func() error {
		if records = readTopic(t, s.kafka, s.getInternalName("backstop-retry")); len(records) == 0 {
			return errors.New("the retry topic is empty")
		}
		return nil
	})
	r := records[0]
	var cursor string
	var due int64
	_, err := fmt.Sscan(r.getHeader("backstop-retry"), &cursor, &due)
	requireNoError(t, err)
	if wait := time.UnixMilli(due).Sub(failing.getRequests("e")[0].at); wait < 10*time.Minute || wait > 11*time.Minute {
		t.Errorf("it is due %v after the attempt", wait)
	}
	if len(records) != 1 || r.getHeader("ce_id") != "e" || *r.Payload != "e" || !strings.Contains(r.getHeader("backstop-progress"), `"attempts":1`) {
		t.Errorf("the retry topic holds %+v", records)
	}
	healthy.requireExactly(20, "e")
	topics := listTopics(t, s.kafka, s.topic.Metadata.Namespace)
	if config := topics[s.getInternalName("backstop-retry")].ConfigEntries; len(topics) != 3 || *config["retention.ms"] != "-1" {
		t.Errorf("the topics are %v", slices.Collect(maps.Keys(topics)))
	}
}

func TestExistingGroupResumesOnAnExternalTopic(t *testing.T) {
	t.Parallel()
	k, topic := getSharedKafka(t), newUniqueName()
	createTopic(t, k, topic, 2, nil)
	produceMessages(t, k, newMessage(topic, 0, "read"), newMessage(topic, 0, "unread"), newMessage(topic, 1, "uncommitted"))
	s := newDeployment(t, k, broker.Annotated("kafka.eventing.knative.dev/external.topic", topic))
	requireNoError(t, k.Admin(func(admin sarama.ClusterAdmin) error {
		_, err := admin.AlterConsumerGroupOffsets(s.getGroupName("old"), map[string]map[int32]sarama.OffsetAndMetadata{topic: {0: {Offset: 1, LeaderEpoch: -1}}}, nil)
		return err
	}))
	old, fresh := newReceiver(t, accept), newReceiver(t, accept)
	s.apply(s.newSubscriber("old", old, nil), s.newSubscriber("fresh", fresh, nil))
	produceMessages(t, k, newMessage(topic, 0, "later"))
	old.requireExactly(1, "unread", "uncommitted", "later")
	fresh.requireExactly(1, "later")
	waitForCommit(t, k, s.getGroupName("old"), topic, 3)

	// Partitions that are added later are read from their start.
	requireNoError(t, k.Admin(func(admin sarama.ClusterAdmin) error { return admin.CreatePartitions(topic, 3, nil, false) }))
	client := connectClient(t, k, nil)
	waitUntil(t, func() error {
		_, err := client.GetOffset(topic, 2, sarama.OffsetNewest)
		return err
	})
	produceMessages(t, k, newMessage(topic, 2, "added"))
	fresh.requireExactly(1, "later", "added")
}

// waitForLog waits for the dispatcher to log all the phrases.
func (s *deployment) waitForLog(phrases ...string) {
	s.Helper()
	waitUntil(s, func() error {
		for _, phrase := range phrases {
			if !strings.Contains(s.Logs(), phrase) {
				return fmt.Errorf("the log lacks %q", phrase)
			}
		}
		return nil
	})
}

func TestTopicsThatCannotBeCreatedAreListed(t *testing.T) {
	t.Parallel()
	s := newDeployment(t, getSharedKafka(t), newChannel(2).With(fields{"replicationFactor": 3}))
	requireNoError(t, s.Apply(t.Context(), s.topic))
	retry, state := s.getInternalName("backstop-retry"), s.getInternalName("backstop-state")
	s.waitForLog("--topic "+getTopicName(s.topic)+" --partitions 2 --replication-factor 3", "--topic "+retry+" --partitions 12", "--topic "+state+" --partitions 3",
		"--config cleanup.policy=compact", "--config retention.ms=-1")
	if status := s.post("e", ""); status != http.StatusServiceUnavailable {
		t.Errorf("got status %d", status)
	}

	// One that would lose waiting events is refused until it is corrected.
	createTopic(t, s.kafka, state, 3, map[string]*string{"cleanup.policy": new("compact")})
	createTopic(t, s.kafka, retry, 12, nil)
	createTopic(t, s.kafka, getTopicName(s.topic), 2, nil)
	s.waitForLog("retention.ms=604800000, which would lose events")
	requireNoError(t, s.kafka.Admin(func(admin sarama.ClusterAdmin) error {
		return admin.IncrementalAlterConfig(sarama.TopicResource, retry, map[string]sarama.IncrementalAlterConfigsEntry{"retention.ms": {Value: new("-1")}}, false)
	}))
	sub := newReceiver(t, failOnce)
	s.apply(s.newSubscriber("sub", sub, nil))
	s.sendAll("e")
	sub.requireExactly(2, "e")
}

// attachSecret gives the deployment's Broker a ConfigMap and a Secret.
func (s *deployment) attachSecret(address string, secret map[string]string) []conformance.Resource {
	encoded := map[string]string{}
	for key, value := range secret {
		encoded[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	return []conformance.Resource{
		s.attachConfigMap(map[string]string{"bootstrap.servers": address, "auth.secret.ref.name": "auth", "default.topic.partitions": "1"}),
		conformance.Resource{APIVersion: "v1", Kind: "Secret", Data: encoded}.Named(s.topic.Metadata.Namespace, "auth"),
	}
}

func TestTLSAndSASL(t *testing.T) {
	t.Parallel()
	k := getSharedKafka(t)
	x := k.Security
	sasl := func(protocol, mechanism, password string) map[string]string {
		return map[string]string{"protocol": protocol, "sasl.mechanism": mechanism, "user": x.User, "password": password, "ca.crt": x.CA}
	}
	for _, c := range []struct {
		name, address string
		secret        map[string]string
		expectedError string
	}{
		{"TLS", x.TLS, map[string]string{"protocol": "SSL", "ca.crt": x.CA, "user.skip": "true"}, ""},
		{"mutual TLS", x.MutualTLS, map[string]string{"protocol": "SSL", "ca.crt": x.CA, "user.crt": x.Certificate, "user.key": x.Key}, ""},
		{"PLAIN", x.SASL, sasl("SASL_PLAINTEXT", "PLAIN", x.Password), ""},
		{"SCRAM-SHA-256", x.SASL, sasl("SASL_PLAINTEXT", "SCRAM-SHA-256", x.Password), ""},
		{"SCRAM-SHA-512 over TLS", x.SASLTLS, sasl("SASL_SSL", "SCRAM-SHA-512", x.Password), ""},
		{"a channel's older Secret", x.SASLTLS, map[string]string{"username": x.User, "password": x.Password, "saslType": "SCRAM-SHA-512", "ca.crt": x.CA}, ""},
		{"a wrong password", x.SASLTLS, sasl("SASL_SSL", "SCRAM-SHA-512", "not-the-password"), "SASL Authentication failed"},
		{"an unknown authority", x.TLS, map[string]string{"protocol": "SSL"}, "unknown authority"},
		{"no client certificate", x.MutualTLS, map[string]string{"protocol": "SSL", "ca.crt": x.CA}, "cannot open the topic"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, sub := newDeployment(t, k, broker), newReceiver(t, failOnce)
			resources := append(s.attachSecret(c.address, c.secret), s.newSubscriber("sub", sub, nil))
			if c.expectedError == "" {
				s.apply(resources...)
				s.sendAll("e")
				sub.requireExactly(2, "e")
				return
			}
			requireNoError(t, s.Apply(t.Context(), append(resources, s.topic)...))
			s.waitForLog(c.expectedError)
			if strings.Contains(s.Logs(), "not-the-password") {
				t.Error("the log holds the password")
			}
		})
	}
}
