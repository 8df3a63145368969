version: v2
deps:
  - buf.build/googleapis/googleapis
lint:
  use: [STANDARD, COMMENT_SERVICE, COMMENT_RPC, COMMENT_MESSAGE]
  except:
    # A method returns the resource itself, since that is the HTTP body.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use: [FILE]
  # Only Sendy's own services speak these, and an upgrade that changes them replaces all services at once.
  ignore:
    - sendy/billing/v1/internal.proto
    - sendy/intake/v1/internal.proto
    - sendy/intake/v1/internal_credits.proto
    - sendy/suppression/v1/internal.proto
  # The first release had no `go_package`, so no Go code was ever generated from it.
  except: [FILE_SAME_GO_PACKAGE]
