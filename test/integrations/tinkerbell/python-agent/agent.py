"""Goes through the cycle of Tinkerbell's agent with gRPC's C core, and prints each action as a line of JSON.

    agent.py ADDRESS AGENT_ID < DESCRIPTORS

It runs no container. An action ends in the state that its variable OUTCOME names.
"""
import json
import sys

import grpc
from google.protobuf import descriptor_pb2, json_format, message_factory

GO_ZERO_TIME = {"seconds": -62135596800}

address, agent_id = sys.argv[1:]
types = message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(sys.stdin.buffer.read()).file)
channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


def call(method, request_type, **fields):
    request = types[f"proto.{request_type}"](agent_id=agent_id, **fields)
    return channel.unary_unary(f"/proto.WorkflowService/{method}")(request.SerializeToString(), timeout=60)


def report(action, state, message):
    call(
        "ReportActionStatus",
        "ActionStatusRequest",
        workflow_id=action.workflow_id,
        task_id=action.task_id,
        action_id=action.action_id,
        action_name=action.name,
        action_state=state,
        execution_start=GO_ZERO_TIME,
        execution_stop=GO_ZERO_TIME,
        execution_duration="0s",
        message={"message": message},
    )


try:
    while True:
        answer = call("GetAction", "ActionRequest", agent_attributes={"block": [{"name": "sda", "size": "1TB"}]})
        action = types["proto.ActionResponse"].FromString(answer)
        print(json.dumps(json_format.MessageToDict(action)))
        report(action, "RUNNING", "running action")
        report(action, dict(pair.split("=", 1) for pair in action.environment)["OUTCOME"], "action completed")
except grpc.RpcError as error:
    print(json.dumps(error.code().name))
