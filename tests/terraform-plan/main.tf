# The source of plan.json, which OpenTofu 1.11 and the AWS provider 6.46 made with no account and no network:
#   tofu init && tofu plan -out=plan && tofu show -json plan | jq -c 'del(.configuration, .planned_values)' >plan.json

provider "aws" {
  region                      = "eu-west-3"
  access_key                  = "none"
  secret_key                  = "none"
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
}

module "prejoin" {
  source     = "../../terraform"
  config     = file("../../config/smallest.yaml")
  binary_url = "s3://my-bucket/prejoin"
  sha256     = { aarch64 = sha256("") }
}

module "group" {
  source        = "./group"
  for_each      = { small = "m7g.medium", large = "m7g.xlarge" }
  instance_type = each.value
  user_data     = module.prejoin.mime
}

resource "terraform_data" "cluster" {}

resource "aws_launch_template" "self_managed" {
  image_id  = "ami-0123456789abcdef0"
  user_data = base64encode(terraform_data.cluster.id)
}

resource "aws_launch_template" "bastion" {
  image_id  = "ami-0123456789abcdef0"
  user_data = base64encode("#!/bin/sh\ndnf install -y tmux\n")
}
