version: v2
plugins:
  - local: protoc-gen-ts_proto
    out: src/integrations/tinkerbell/agent/generated
    opt:
      - outputServices=grpc-js
      - esModuleInterop=true
      - outputJsonMethods=false
      - useOptionals=messages
      - env=node
      - importSuffix=.ts
      - useMapType=false
      - annotateFilesWithVersion=false
      - outputPartialMethods=false
      - outputClientImpl=false
