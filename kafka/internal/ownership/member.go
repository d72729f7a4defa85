package ownership

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"backstop.dev/kafka/internal/client"
)

// protocolName versions the encoding of memberMetadata and of assignments.
const protocolName = "sources-1"

// member sends the requests of Kafka's group protocol. sarama's ConsumerGroup would
// also start a fetch loop for each partition. It is not safe for concurrent use.
type member struct {
	client         *client.Client
	group          string
	sessionTimeout time.Duration

	coordinator string
	id          string
	generation  int32
}

// sendToCoordinator sends a request. getCode extracts the response's error code.
func sendToCoordinator[Q, R any](ctx context.Context, m *member, maxWait time.Duration, method func(*sarama.Broker, Q) (R, error), request Q, getCode func(R) sarama.KError) (response R, err error) {
	if m.coordinator == "" {
		m.coordinator, err = m.client.FindCoordinator(ctx, m.group)
	}
	if err == nil {
		response, err = client.Send(ctx, m.client.Connections, m.coordinator, maxWait, method, request)
	}
	if err == nil {
		if getCode(response) == sarama.ErrUnknownMemberId {
			m.id = ""
		}
		err = client.ToError(getCode(response), sarama.ErrMemberIdRequired)
	}
	if err == nil {
		return response, nil
	}
	if client.IsTransient(err) {
		m.coordinator = ""
	}
	return response, fmt.Errorf("group %s: %w", m.group, err)
}

// join takes part in a rebalance, and returns the IDs of the assigned partitions.
func (m *member) join(ctx context.Context, own memberMetadata) (assigned []int32, err error) {
	encoded, _ := json.Marshal(own) // no field can fail
	timeout := int32(m.sessionTimeout.Milliseconds())
	var joined *sarama.JoinGroupResponse
	for joined == nil || joined.Err == sarama.ErrMemberIdRequired {
		request := &sarama.JoinGroupRequest{Version: 5, GroupId: m.group, MemberId: m.id, SessionTimeout: timeout, RebalanceTimeout: timeout, ProtocolType: "backstop"}
		request.AddGroupProtocol(protocolName, encoded)
		joined, err = sendToCoordinator(ctx, m, m.sessionTimeout, (*sarama.Broker).JoinGroup, request, func(r *sarama.JoinGroupResponse) sarama.KError { return r.Err })
		if err != nil {
			return nil, err
		}
		m.id, m.generation = joined.MemberId, joined.GenerationId
	}
	request := &sarama.SyncGroupRequest{Version: 3, GroupId: m.group, MemberId: m.id, GenerationId: m.generation}
	if joined.LeaderId == m.id {
		metadata := map[string]memberMetadata{}
		for _, other := range joined.Members {
			var decoded memberMetadata
			_ = json.Unmarshal(other.Metadata, &decoded) // a member with malformed metadata owns nothing
			metadata[other.MemberId] = decoded
		}
		assignments := assignPartitions(metadata)
		for id := range metadata {
			assignment, _ := json.Marshal(assignments[id]) // integers cannot fail
			request.AddGroupAssignment(id, assignment)
		}
	}
	synced, err := sendToCoordinator(ctx, m, m.sessionTimeout, (*sarama.Broker).SyncGroup, request, func(r *sarama.SyncGroupResponse) sarama.KError { return r.Err })
	if err == nil {
		err = json.Unmarshal(synced.MemberAssignment, &assigned)
	}
	return assigned, err
}

// sendHeartbeat fails with sarama.ErrRebalanceInProgress if the member must rejoin.
func (m *member) sendHeartbeat(ctx context.Context) error {
	request := &sarama.HeartbeatRequest{Version: 3, GroupId: m.group, MemberId: m.id, GenerationId: m.generation}
	_, err := sendToCoordinator(ctx, m, 0, (*sarama.Broker).Heartbeat, request, func(r *sarama.HeartbeatResponse) sarama.KError { return r.Err })
	return err
}

// leave ignores errors, because the session then times out.
func (m *member) leave(ctx context.Context) {
	if m.id != "" {
		request := &sarama.LeaveGroupRequest{Version: 2, GroupId: m.group, MemberId: m.id}
		_, _ = sendToCoordinator(ctx, m, 0, (*sarama.Broker).LeaveGroup, request, func(r *sarama.LeaveGroupResponse) sarama.KError { return r.Err })
	}
}
