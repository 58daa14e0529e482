variable "instance_type" {}
variable "user_data" {}

resource "aws_launch_template" "this" {
  user_data = base64encode(var.user_data)
}

resource "aws_eks_node_group" "this" {
  cluster_name   = "orchard"
  node_role_arn  = "arn:aws:iam::111122223333:role/node"
  subnet_ids     = ["subnet-0123456789abcdef0"]
  ami_type       = "AL2023_ARM_64_STANDARD"
  instance_types = [var.instance_type]

  launch_template {
    id      = aws_launch_template.this.id
    version = aws_launch_template.this.latest_version
  }

  scaling_config {
    desired_size = 1
    max_size     = 1
    min_size     = 1
  }
}
