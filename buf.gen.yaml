version: v2
plugins:
  - local: protoc-gen-ts_proto
    out: src/contract/protocol/generated
    opt:
      - outputServices=grpc-js
      - esModuleInterop=true
      - outputJsonMethods=false
      - useOptionals=messages
      - env=node
      - importSuffix=.ts
      - useMapType=false
      - annotateFilesWithVersion=false
