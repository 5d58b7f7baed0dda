db:
  user: ENC[AES256_GCM,data:mWU+XQ==,iv:ls/kOq70fsWV38/iByqHc45DzJAP7OaJRhKC9q4I4DI=,tag:KLZiX8JBH1qLkz8+pOoFkA==,type:str]
  password: ENC[AES256_GCM,data:Sxr5vOrllRYMOI0pt5zznS6UVlhbZ8tTg4gE6g==,iv:Sxhj4EtvYUfeIQVpfBJrpvz+zLNuYtos2JYCP/HWSA4=,tag:7CBv+T7KxIW44wMjYXO28A==,type:str]
  port: ENC[AES256_GCM,data:E6dXoA==,iv:zsUg6c9IP7iSDGqfX9DmZWi6YwK9VQnMZkSRWlVMelY=,tag:K4rSmHLLfbc0AvuhU/kcaA==,type:int]
sops:
  age:
    - enc: |
        -----BEGIN AGE ENCRYPTED FILE-----
        YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBlVWFuVDF5ZmVHREdSekE4
        VFBzVitTZk8wK25WTjRLTm4vVjAwNUpvL1hrCkdOTkVyMEplcXRKOGZBN0NiaklZ
        ajNmVnUraDVKL0ovR1QxRlJXKzlUNDQKLS0tIFd5SzlxZ3h4aytQcThqQ2o1RHlI
        OTN4OTFQM01pT2czaDZsTVVOVG1heDgK3N0Dx8iKT89cbCJeK1YPPfT/Bg0ehSfl
        tYfrBAnzhbdpt+DwHjPj+Rd6hwgdKDtVzuXOebsEzXzVFVSuw0FVkA==
        -----END AGE ENCRYPTED FILE-----
      recipient: age17eyjefeqv9uvexd33jk7xxs7t35jshsme66k8q4ze2nugrzaeuuqcm8ydt
  lastmodified: "2026-12-25T09:28:03Z"
  mac: ENC[AES256_GCM,data:9th1EHPuitm3b/meKbK5e94UTkEXQRQH3zhB+T4f3zRg3knX4hDlUY2ILzgloGvkH7ozWpeFjMpw3v8zo1slQVAXd8wcMhhYgFUhXv6k395Od3uspDqQZi6vcMs4yQXNY8dHI6STvq7osbT0MKWGecpnSbVzv80ZWXeSDGzKDAs=,iv:XdU7cNsUArqN0sUKtN724LZA2TJorNdrJq+ItOs87/Q=,tag:O0Ef9dHX4zgINBfrEClLXw==,type:str]
  unencrypted_suffix: _unencrypted
  version: 3.13.1
